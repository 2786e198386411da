#pragma once

#include <vector>

#include "io/storage.h"

namespace sluice::hub {

// The pages of a shard that hold its header, of which the first must be there.
ByteRange HeaderPages(const File& shard);

// Those of the header and of all tensors but the routed experts, in order. Throws kCheckpoint.
std::vector<ByteRange> SpineRanges(const File& shard);

}  // namespace sluice::hub
