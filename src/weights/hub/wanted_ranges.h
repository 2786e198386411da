#pragma once

#include <vector>

#include "os/storage.h"
#include "weights/safetensors/expert_spot.h"

namespace sluice::hub {

// The pages of a shard that hold its header, of which the first must be there.
ByteRange HeaderPages(const File& shard);

// Those of the header and of these experts, in order. A range that begins at 0 is the first rank's,
// and brings all other tensors too. Throws kCheckpoint.
std::vector<ByteRange> WantedRanges(const File& shard, SpotRange experts);

}  // namespace sluice::hub
