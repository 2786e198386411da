#pragma once

#include <cstddef>
#include <cstdint>

#include "base/rounding.h"

// A lossless form of BF16, in about 11.3 bits a weight. docs/formats.md defines it.
//
// The weights of a matrix, row after row, are cut into tiles that decode independently. A tile
// keeps the sign and the low ten bits of each weight's distance from the tile's base, which spans
// eight binades. The five bits between them are mostly zero, and kept apart as its extras.
namespace sluice::packed {

inline constexpr size_t kTileWeights = 1024;
// A group is 16 slices of consecutive weights in 11 lines. A weight depends on the same word of
// each line only, so that vectors of any width, or a GPU's threads, decode it alike.
inline constexpr size_t kSliceWeights = 32;
inline constexpr size_t kGroupSlices = 16;
inline constexpr size_t kGroupLines = 11;
inline constexpr size_t kTileSlices = kTileWeights / kSliceWeights;
inline constexpr size_t kTileGroups = kTileSlices / kGroupSlices;
inline constexpr size_t kTileBytes = kTileWeights * kGroupLines / 8;

inline constexpr uint16_t kNearBits = 0x83ff;
inline constexpr int kFarShift = 10;
inline constexpr int kFarBits = 5;
// The first word of the extras is the base, and in its low bits the number of planes that follow.
// A plane has one far bit of every weight; the escapes after them have the others.
inline constexpr size_t kPlaneWords = kTileWeights / 16;
inline constexpr uint16_t kPlaneCountBits = 7;
inline constexpr size_t kMaxExtraWords = 1 + kFarBits * kPlaneWords;

// Where the parts of a matrix lie: all tiles' lines, where each tile's extras start, the extras.
struct Parts {
  size_t tiles = 0;

  static constexpr Parts For(size_t weights) { return {DivideUp(weights, kTileWeights)}; }

  constexpr size_t starts_offset() const { return tiles * kTileBytes; }
  constexpr size_t extras_offset() const { return starts_offset() + (tiles + 1) * 4; }
  constexpr size_t max_bytes() const { return extras_offset() + tiles * kMaxExtraWords * 2; }
  // Of bell-shaped weights, with a little to spare.
  constexpr size_t default_bytes() const { return extras_offset() + tiles * 34; }
};

}  // namespace sluice::packed
