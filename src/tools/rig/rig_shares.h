// The checksums and share files of the rig, which are computed in memory and never written.
#pragma once

#include <memory>
#include <vector>

#include "base/thread_pool.h"
#include "weights/drives/source.h"

namespace sluice {

// Returns the checksum of each chunk of `source`, reading it through the unthrottled file `bytes`.
// All of its experts must be identical, since only the first is read.
std::vector<uint64_t> RigSums(const Source& source, const File& bytes, ThreadPool& pool);

// Returns a file that reads like the share with the layout `map`, by redirecting each read to the
// original, `bytes`. The share's header cannot be read.
std::shared_ptr<const File> RigShareFile(const ChunkMap& chunks, const ShareMap& map,
                                         std::shared_ptr<const File> bytes);

}  // namespace sluice
