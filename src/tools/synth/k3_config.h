// Kimi K3's published config values, so that stand-ins need none of its files.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "tools/synth/shard_plan.h"

namespace sluice {

// The sizes that a stand-in may shrink. The defaults are K3's.
struct K3Extent {
  size_t layers = 93;
  size_t experts = 896;
  size_t vocabulary = 163840;
};

// Return config.json and generation_config.json. Both have the structure of the published files,
// without the filler keys that the transformers library adds.
std::string K3ConfigJson(const K3Extent& extent);
std::string K3GenerationConfigJson(const K3Extent& extent);

// Returns the tensors of the two vision shards: the projector's, then the tower's.
std::vector<std::vector<PlannedTensor>> K3VisionShards();

}  // namespace sluice
