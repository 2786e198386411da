#pragma once

#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "weights/drives/source.h"
#include "weights/store/block.h"

namespace sluice {

// For each layer its experts: none, or the same number as every other layer that has some.
using ExpertTable = std::vector<std::span<const MlpWeights>>;

Block BlockOf(const MlpWeights& expert);

enum class SpineForm { kExact, kInt8 };

constexpr std::string_view SpineFormName(SpineForm form) {
  return form == SpineForm::kExact ? "exact" : "int8";
}

// A model's weights, as the store sees them.
struct Catalog {
  std::vector<std::shared_ptr<const File>> shards;
  std::vector<Block> spine;  // In the order of use.
  ExpertTable experts;
  std::vector<TensorRef> lookups;  // All else that is ever read.
  SpineForm form = SpineForm::kExact;
};

// One for each shard, with no checksums or shares yet.
Sources SourcesOf(const Catalog& catalog);

}  // namespace sluice
