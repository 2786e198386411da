#pragma once

#include <cstddef>
#include <span>

#include "weights/drives/source.h"

// Tells new weights from damage by how a rewritten file differs from its record. Training changes
// many tensors, all over a model. A bad copy or a stray write leaves zeros, or a few bad places.
namespace sluice {

struct Change {
  size_t places = 0;    // Runs of neighbouring chunks that differ.
  bool mostly = false;  // At least three quarters of the file differ.
  bool zeroed = false;  // Most of the differing chunks that were looked at have a sector of zeros.
};

// A model that differs in fewer places than this, and not mostly, is taken for damaged.
inline constexpr size_t kFewestPlacesOfNewWeights = 3;

// `differences` are as DifferingChunks gives them, here and below.
size_t CountPlaces(std::span<const ByteRange> differences);

// It reads a few of those chunks. Throws kIo.
Change DescribeChange(const Source& source, std::span<const ByteRange> differences);

}  // namespace sluice
