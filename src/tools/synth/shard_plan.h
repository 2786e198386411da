// Plans a stand-in's safetensors shards: which tensor goes where, with a shard for each layer as
// Moonshot and DeepSeek publish them.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "model/checkpoint/model_config.h"
#include "model/checkpoint/tensor_scope.h"
#include "weights/safetensors/safetensors.h"

namespace sluice {

struct PlannedTensor {
  std::string name;
  TensorRole role = TensorRole::kMatrix;
  DType dtype = DType::kBf16;
  Shape shape;
  uint64_t padding = 0;  // This many of the last elements are zero.
  uint64_t offset = 0;   // The offset from the end of the shard's header.
  ValidIntegers integers;

  uint64_t elements() const { return Elements(shape); }
  uint64_t bytes() const { return elements() * TensorRef{.dtype = dtype}.element_bytes(); }
};

struct ShardPlan {
  std::string file_name;
  std::string header;                  // The header's length field, followed by its padded JSON.
  std::vector<PlannedTensor> tensors;  // In the order of their offsets.
  uint64_t data_bytes = 0;

  uint64_t file_bytes() const { return header.size() + data_bytes; }
};

// Plans a shard for each layer, one for the language model's other tensors, and one for each list
// in `further`.
std::vector<ShardPlan> PlanShards(const ModelConfig& config,
                                  std::vector<std::vector<PlannedTensor>> further = {});

// Returns the tensors that a model publishes and Sluice skips, as lists for further shards.
std::vector<std::vector<PlannedTensor>> PlanSkippedTensors(const ModelConfig& config);

// Writes the header of `shard` anew, and sets its size, from the offsets of its tensors. The
// header is padded to a multiple of `unit`.
void WriteHeader(ShardPlan& shard, size_t unit = 8);

// The contents of model.safetensors.index.json.
std::string IndexJson(std::span<const ShardPlan> shards);

}  // namespace sluice
