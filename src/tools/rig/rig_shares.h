#pragma once

#include <memory>
#include <vector>

#include "base/thread_pool.h"
#include "weights/drives/source.h"

// What `sluice place` would have written for the rig, made up as it is read.
namespace sluice {

// `bytes` are the source's, with no wait. All its experts must be alike.
std::vector<uint64_t> RigSums(const Source& source, const File& bytes, ThreadPool& pool);

// The share's file, but for its header.
std::shared_ptr<const File> RigShareFile(const ChunkMap& chunks, const ShareMap& map,
                                         std::shared_ptr<const File> bytes);

}  // namespace sluice
