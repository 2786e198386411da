// Reproducible random weights for stand-ins, at scales that keep activations near 1.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "tools/synth/shard_plan.h"

namespace sluice {

// Fills `out` with the bytes of `tensor` from `offset`, which is a multiple of 16. They depend only
// on `seed`, the tensor and their position in it: not on the threads, on how the tensor is split
// among calls, or on the maths library.
void FillRandomWeights(const PlannedTensor& tensor, uint64_t seed, uint64_t offset,
                       std::span<std::byte> out);

}  // namespace sluice
