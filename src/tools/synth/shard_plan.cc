#include "tools/synth/shard_plan.h"

#include <algorithm>
#include <cstring>
#include <iterator>
#include <tuple>
#include <utility>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/rounding.h"
#include "model/architecture.h"

namespace sluice {
namespace {

PlannedTensor PlanTensor(const TensorSpec& spec, const ModelConfig& config) {
  // An embedding that is also the head takes a matrix's scale, or the logits would be huge.
  const bool is_head = spec.role == TensorRole::kEmbedding && !spec.layer && config.tied_embeddings;
  return {.name = std::string(spec.name),
          .role = is_head ? TensorRole::kMatrix : spec.role,
          .dtype = spec.dtype,
          .shape = Shape(spec.shape.begin(), spec.shape.end()),
          .padding = spec.padding,
          .integers = spec.integers};
}

// Wider types come first, so that every tensor is aligned to its elements without gaps.
ShardPlan PlanShard(std::string file_name, std::vector<PlannedTensor> tensors) {
  std::sort(tensors.begin(), tensors.end(), [](const PlannedTensor& a, const PlannedTensor& b) {
    return std::tie(a.dtype, a.name) < std::tie(b.dtype, b.name);
  });
  uint64_t end = 0;
  for (PlannedTensor& tensor : tensors) tensor.offset = std::exchange(end, end + tensor.bytes());
  ShardPlan shard = {.file_name = std::move(file_name), .tensors = std::move(tensors)};
  WriteHeader(shard);
  return shard;
}

}  // namespace

void WriteHeader(ShardPlan& shard, size_t unit) {
  std::string& header = shard.header = std::string(kHeaderLengthBytes, '\0') + "{";
  for (const PlannedTensor& tensor : shard.tensors) {
    shard.data_bytes = tensor.offset + tensor.bytes();
    header += fmt::format(R"("{}":{{"dtype":"{}","shape":[{}],"data_offsets":[{},{}]}},)",
                          tensor.name, DTypeName(tensor.dtype), fmt::join(tensor.shape, ","),
                          tensor.offset, shard.data_bytes);
  }
  header.back() = '}';
  header.resize(RoundUp(header.size(), unit), ' ');
  const uint64_t length = header.size() - kHeaderLengthBytes;
  std::memcpy(header.data(), &length, kHeaderLengthBytes);
}

std::vector<std::vector<PlannedTensor>> PlanSkippedTensors(const ModelConfig& config) {
  std::vector<PlannedTensor> tensors;
  const TensorSource source = {[&](const TensorSpec& spec) {
    tensors.push_back(PlanTensor(spec, config));
    return TensorRef{};
  }};
  if (config.bind_skipped) config.bind_skipped({source, ""});
  return std::vector(tensors.empty() ? 0 : 1, tensors);
}

std::vector<ShardPlan> PlanShards(const ModelConfig& config,
                                  std::vector<std::vector<PlannedTensor>> further) {
  std::vector<std::vector<PlannedTensor>> groups(config.layers + 1);
  const TensorSource source = {[&](const TensorSpec& spec) {
    groups[spec.layer.value_or(config.layers)].push_back(PlanTensor(spec, config));
    return TensorRef{};
  }};
  config.bind({source, config.tensor_prefix});
  std::move(further.begin(), further.end(), std::back_inserter(groups));

  std::vector<ShardPlan> shards;
  shards.reserve(groups.size());
  for (size_t i = 0; i < groups.size(); ++i) {
    // The published names have five digits in the number, and six in the count.
    shards.push_back(
        PlanShard(fmt::format("model-{:05}-of-{:06}.safetensors", i + 1, groups.size()),
                  std::move(groups[i])));
  }
  return shards;
}

std::string IndexJson(std::span<const ShardPlan> shards) {
  uint64_t total = 0;
  for (const ShardPlan& shard : shards) total += shard.data_bytes;
  std::string json = fmt::format(
      "{{\n  \"metadata\": {{\n    \"total_size\": {}\n  }},\n  \"weight_map\": {{", total);
  for (const ShardPlan& shard : shards) {
    for (const PlannedTensor& tensor : shard.tensors) {
      json += fmt::format("\n    \"{}\": \"{}\",", tensor.name, shard.file_name);
    }
  }
  json.pop_back();
  json += "\n  }\n}\n";
  return json;
}

}  // namespace sluice
