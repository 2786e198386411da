// FP8 weights with block scales: a weight is an E4M3 code times the scale of its block of rows and
// columns. Codes and scales are two row-major arrays, and the last blocks may be partial.
//
// Every back end decodes a code by moving its bits into a half-precision float, which then holds
// its value times 2^-8, and multiplies that by the block's factor. The product is exact in float32
// unless the scale is an F32, where it is rounded once. The two codes for NaN count as 480 and
// -480.
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>

namespace sluice::fp8 {

// The value of each is the size of one scale.
enum class ScaleType : uint8_t { kE8m0 = 1, kBf16 = 2, kF32 = 4 };

// A block's sides are powers of two up to the second limit, and its columns are at least the first.
inline constexpr size_t kMinBlockCols = 32, kMaxBlockSide = 1 << 15;

struct Blocks {
  uint8_t log_rows = 0;
  uint8_t log_cols = 0;
  ScaleType type = ScaleType::kE8m0;
  uint16_t first_row = 0;  // A view of some rows may start this far into its first block.

  constexpr size_t scale_bytes() const { return static_cast<size_t>(type); }
  constexpr size_t ScalesAcross(size_t cols) const { return ((cols - 1) >> log_cols) + 1; }
  // The offset of the scales of `row`, in a matrix with `cols` columns.
  constexpr size_t ScalesOffset(size_t row, size_t cols) const {
    return ((first_row + row) >> log_rows) * ScalesAcross(cols) * scale_bytes();
  }
  // Whether each weight has so few bits that BF16 holds it.
  constexpr bool scales_are_powers_of_two() const { return type == ScaleType::kE8m0; }
};

// Returns the half-precision bits of two codes, which lie in the high bytes of the halves of
// `pair`.
constexpr uint32_t HalvesOf(uint32_t pair) {
  return (pair & 0x80008000) | (pair >> 1 & 0x3f803f80);
}

// Returns a scale times 2^8. `bits` has the scale's bytes at its low end.
constexpr float Factor(uint32_t bits, ScaleType type) {
  if (type == ScaleType::kE8m0) return std::bit_cast<float>((bits < 247 ? bits + 8 : 255) << 23);
  return std::bit_cast<float>(type == ScaleType::kBf16 ? bits << 16 : bits) * 256;
}

}  // namespace sluice::fp8
