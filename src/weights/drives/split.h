// Splits the chunks of one stripe among the drives that hold them, so that all finish at about the
// same time.
#pragma once

#include <cstddef>
#include <span>

#include "weights/drives/chunks.h"

namespace sluice {

// One copy of a stripe, as a candidate for reading its chunks.
struct StripeCopy {
  ChunkSet available = 0;  // The wanted chunks that this copy may be asked for.
  size_t first = 0;        // A share reads on from this chunk, so that its part is contiguous.
  double seconds_per_chunk = 0;
  double busy_seconds = 0;  // When its drive is free. SplitStripe adds the assigned chunks.
  ChunkSet assigned = 0;    // The result of SplitStripe.
};

// Assigns each chunk to the copy that would deliver it soonest. The first candidate is the
// original, which takes the chunks that no share has, and then the last chunks of the shares that
// would finish last.
void SplitStripe(std::span<StripeCopy> candidates);

}  // namespace sluice
