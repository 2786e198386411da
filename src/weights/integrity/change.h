// Tells new weights from damage by how a rewritten file differs from its record. Training changes
// many tensors, all over a model. A bad copy or a stray write leaves zeros, or a few bad places.
#pragma once

#include <cstddef>
#include <span>

#include "weights/drives/source.h"

namespace sluice {

struct Change {
  size_t places = 0;    // Runs of neighbouring chunks that differ.
  bool mostly = false;  // At least three quarters of the file differ.
  bool zeroed = false;  // Most of the differing chunks that were looked at have a sector of zeros.
};

// A model that differs in fewer places than this, and not mostly, is taken for damaged.
inline constexpr size_t kMinPlacesOfNewWeights = 3;

// Counts the runs of neighbouring chunks in `differences`, which are as DifferingChunks gives them.
size_t CountPlaces(std::span<const ByteRange> differences);

// Describes how the file of `source` has changed, for which it reads a few of the chunks in
// `differences`. Throws kIo.
Change DescribeChange(const Source& source, std::span<const ByteRange> differences);

}  // namespace sluice
