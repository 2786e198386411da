// Decides which parts of a shard `pull --on-demand` and `pull --experts` fetch at once. It goes by
// the shard's header alone, and knows no model family.
#pragma once

#include <vector>

#include "os/storage.h"
#include "weights/safetensors/expert_spot.h"

namespace sluice::hub {

// The pages of `shard` that hold its header. The first page must have been fetched.
ByteRange HeaderPages(const File& shard);

// The pages of the header and of `experts`, in order. If `experts` begins at 0 it is the
// coordinator's range, and all tensors that are not routed experts are wanted too. Throws
// kCheckpoint.
std::vector<ByteRange> WantedRanges(const File& shard, SpotRange experts);

}  // namespace sluice::hub
