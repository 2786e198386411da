#pragma once

#include <cstddef>
#include <span>

// A lossy form of BF16, in 8.5 bits a weight: a signed byte for each, and after all of those a BF16
// scale for each group. A weight is their product, which float32 holds exactly.
namespace sluice::int8 {

inline constexpr size_t kGroupWeights = 32;

constexpr size_t ScaleBytes(size_t weights) { return weights / kGroupWeights * 2; }
constexpr size_t Bytes(size_t weights) { return weights + ScaleBytes(weights); }

// Of whole groups. The scale is the least that reaches the group's largest; codes are the nearest.
void Round(std::span<const std::byte> bf16, std::byte* codes, std::byte* scales);

}  // namespace sluice::int8
