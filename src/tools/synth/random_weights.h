#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "tools/synth/shard_plan.h"

namespace sluice {

// Fills `out` with the bytes of `tensor` from `offset`, a multiple of 16. They depend on the seed,
// the name and the position alone: not on the threads, the pieces or the maths library.
void FillRandomWeights(const PlannedTensor& tensor, uint64_t seed, uint64_t offset,
                       std::span<std::byte> out);

}  // namespace sluice
