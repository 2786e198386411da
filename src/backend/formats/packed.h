// The layout of packed weights, a lossless compression of BF16 to about 11.3 bits a weight.
// docs/formats.md defines it. backend/cpu/matrix_packer.h writes it, and the kernels read it.
#pragma once

#include <cstddef>
#include <cstdint>

#include "base/rounding.h"

namespace sluice::packed {

// The weights of a matrix, row after row, are cut into tiles that decode independently. A tile
// keeps the sign and the low ten bits (the near bits) of each weight's distance from the tile's
// base, which spans eight binades. The five far bits are mostly zero, and are kept apart as its
// extras.
inline constexpr size_t kTileWeights = 1024;
// A group is 16 slices of consecutive weights, stored in 11 lines of 32 words. A weight depends
// only on the same word of each line, so vectors of any width, or a GPU's threads, decode it alike.
inline constexpr size_t kSliceWeights = 32;
inline constexpr size_t kGroupSlices = 16;
inline constexpr size_t kGroupLines = 11;
inline constexpr size_t kTileSlices = kTileWeights / kSliceWeights;
inline constexpr size_t kTileGroups = kTileSlices / kGroupSlices;
inline constexpr size_t kTileBytes = kTileWeights * kGroupLines / 8;

inline constexpr uint16_t kNearBits = 0x83ff;
inline constexpr int kFarShift = 10;
inline constexpr int kFarBits = 5;
// The first word of the extras is the base, with the number of planes that follow in its low bits.
// A plane has one far bit of every weight. Then comes an escape, which is one word, for each weight
// that has further far bits set.
inline constexpr size_t kPlaneWords = kTileWeights / 16;
inline constexpr uint16_t kPlaneCountBits = 7;
inline constexpr size_t kMaxExtraWords = 1 + kFarBits * kPlaneWords;

// Where the three parts of a packed matrix lie: the lines of all tiles, a table of where each
// tile's extras start, and the extras.
struct Parts {
  size_t tiles = 0;

  static constexpr Parts For(size_t weights) { return {DivideUp(weights, kTileWeights)}; }

  constexpr size_t starts_offset() const { return tiles * kTileBytes; }
  constexpr size_t extras_offset() const { return starts_offset() + (tiles + 1) * 4; }
  constexpr size_t max_bytes() const { return extras_offset() + tiles * kMaxExtraWords * 2; }
  // The typical size, for normally distributed weights, with a little to spare.
  constexpr size_t typical_bytes() const { return extras_offset() + tiles * 34; }
};

}  // namespace sluice::packed
