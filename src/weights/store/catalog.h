// The list of a model's weights that the store works from: the spine's blocks, the routed experts
// and the remaining tensors. It says where they lie in the files, and nothing of what they compute.
#pragma once

#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "weights/drives/source.h"
#include "weights/store/block.h"

namespace sluice {

// The routed experts of each layer. A layer has none, or as many as every other that has some.
using ExpertTable = std::vector<std::span<const MlpWeights>>;

Block BlockOf(const MlpWeights& expert);

// Whether the spine's matrices keep their published values, or are rounded to int8.
enum class SpineForm { kExact, kInt8 };

constexpr std::string_view SpineFormName(SpineForm form) {
  return form == SpineForm::kExact ? "exact" : "int8";
}

struct Catalog {
  std::vector<std::shared_ptr<const File>> shards;
  std::vector<Block> spine;  // The spine's blocks, in the order in which a pass uses them.
  ExpertTable experts;
  std::vector<TensorRef> lookups;  // All other tensors that are read, such as the embedding.
  SpineForm form = SpineForm::kExact;
};

// Returns a Source for each shard, cut into chunks, with no checksums or shares yet.
Sources SourcesOf(const Catalog& catalog);

}  // namespace sluice
