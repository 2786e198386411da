// The lossy format of `--spine int8`, in 8.5 bits a weight: a signed byte for each weight, and
// after all of those a BF16 scale for each group. A weight is its code times its scale, which
// float32 holds exactly.
#pragma once

#include <cstddef>
#include <span>

namespace sluice::int8 {

inline constexpr size_t kGroupWeights = 32;

constexpr size_t ScaleBytes(size_t weights) { return weights / kGroupWeights * 2; }
constexpr size_t Bytes(size_t weights) { return weights + ScaleBytes(weights); }

// Quantizes `bf16`, which holds whole groups. A group's scale is the smallest that reaches its
// largest magnitude, and each code is rounded to the nearest.
void Round(std::span<const std::byte> bf16, std::byte* codes, std::byte* scales);

}  // namespace sluice::int8
