#include "model/families/conventions.h"

#include <fmt/format.h>

#include <algorithm>
#include <string>
#include <vector>

namespace sluice {
namespace {

// Reads the rotary settings at the top level, and then those in the objects that `keys` name.
void ReadRopeFrom(const ConfigObject& root, std::initializer_list<const char*> keys,
                  size_t max_positions, std::optional<double> rotated_part, GqaConfig& gqa) {
  RopeConfig& rope = gqa.rope = {.theta = root.PositiveOr("rope_theta", 10000),
                                 .stretch = RopeConfig::Stretch::kNone};
  std::vector objects = {root};
  for (const char* key : keys) {
    if (!root.Has(key)) continue;
    const ConfigObject& object = objects.emplace_back(root.Object(key));
    rope.theta = object.PositiveOr("rope_theta", static_cast<float>(rope.theta));
    ReadStretch(object, max_positions, rope);
  }
  constexpr char kPartKey[] = "partial_rotary_factor";
  double part = rotated_part.value_or(1);
  for (const ConfigObject& object : objects) {
    part = object.OptionalNumber(kPartKey, 0, 1).value_or(part);
    if (!rotated_part && part != 1) object.Unsupported(kPartKey, "1");
  }
  const auto rotated = static_cast<size_t>(part * static_cast<double>(gqa.head_dim));
  if (rotated == 0 || rotated % 2 != 0)
    objects.back().Invalid(kPartKey, "it must leave an even number of channels to rotate");
  gqa.unrotated = gqa.head_dim - rotated;
}

// Since version 5, transformers writes all rotary settings under `rope_parameters`. But it ignores
// them beside a `rope_scaling`, which the file's author can hardly have meant if they differ.
void ReadRope(const ConfigObject& root, size_t max_positions, std::optional<double> rotated_part,
              GqaConfig& gqa) {
  ReadRopeFrom(root, {"rope_scaling", "rope_parameters"}, max_positions, rotated_part, gqa);
  if (!root.Has("rope_scaling")) return;
  GqaConfig alone = gqa;
  ReadRopeFrom(root, {"rope_scaling"}, max_positions, rotated_part, alone);
  if (alone.rope != gqa.rope || alone.unrotated != gqa.unrotated) RefuseBothRopeKeys(root);
}

}  // namespace

void RefuseBothRopeKeys(const ConfigObject& root) {
  root.Invalid("rope_scaling",
               "beside rope_parameters that is ambiguous; move its keys into rope_parameters");
}

void ReadStretch(const ConfigObject& scaling, size_t max_positions, RopeConfig& rope,
                 bool unit_amplitude) {
  const char* key = scaling.Has("type") && !scaling.Has("rope_type") ? "type" : "rope_type";
  const std::string type = scaling.Has(key) ? scaling.Text(key) : "default";
  if (type == "default") return;
  if (type != "llama3" && type != "yarn")
    scaling.Unsupported(key, R"("default", "llama3" and "yarn")");
  rope.factor = scaling.Positive("factor");
  rope.original_positions = scaling.SizeOr("original_max_position_embeddings", max_positions);
  if (type == "llama3") {
    rope.stretch = RopeConfig::Stretch::kByWavelength;
    rope.beta_slow = scaling.Positive("low_freq_factor");
    rope.beta_fast = scaling.Positive("high_freq_factor");
    return;
  }
  for (const char* other : {"attention_factor", "mscale", "mscale_all_dim", "truncate"}) {
    const bool says_unit = unit_amplitude && other == std::string_view("attention_factor") &&
                           scaling.PositiveOr(other, 1) == 1;
    if (scaling.Has(other) && !says_unit) scaling.Unsupported(other, "its default");
  }
  rope.stretch = RopeConfig::Stretch::kYarn;
  rope.beta_slow = scaling.PositiveOr("beta_slow", 1);
  rope.beta_fast = scaling.PositiveOr("beta_fast", 32);
  rope.mscale = unit_amplitude ? 0 : 1;
}

ModelConfig ReadPlainConfig(const ConfigObject& root) {
  ModelConfig config = ReadCommonConfig(root, root);
  root.RequireText("hidden_act", "silu");
  root.RequireAllTexts("layer_types", "full_attention");
  for (const char* key : {"attention_bias", "mlp_bias", "use_sliding_window"})
    root.RequireFlag(key, false);
  if (root.Has("quantization_config")) root.Unsupported("quantization_config", "BF16 weights");
  return config;
}

GqaConfig ReadGqa(const ConfigObject& root, const ModelConfig& config,
                  std::optional<double> rotated_part) {
  GqaConfig gqa = {.heads = root.Size("num_attention_heads"), .norm_epsilon = config.norm_epsilon};
  gqa.groups = root.SizeOr("num_key_value_heads", gqa.heads);
  gqa.head_dim = root.SizeOr("head_dim", config.hidden / gqa.heads);
  if (gqa.heads % gqa.groups != 0) root.Invalid("num_key_value_heads", "it must divide the heads");
  if (gqa.head_dim == 0 || gqa.head_dim % 2 != 0)
    root.Invalid("num_attention_heads", "a head's width must be even");
  root.CheckProduct("num_attention_heads", gqa.heads * gqa.head_dim);
  ReadRope(root, config.max_positions, rotated_part, gqa);
  return gqa;
}

IndexerConfig ReadIndexer(const ConfigObject& object, const ModelConfig& config,
                          const char* heads_key, const char* dim_key, const char* keep_key) {
  const IndexerConfig indexer = {.heads = object.Size(heads_key),
                                 .head_dim = object.Size(dim_key),
                                 .keep = std::min(object.Size(keep_key), config.max_positions)};
  object.CheckProduct(heads_key, (indexer.heads + 1) * indexer.head_dim);
  if (config.max_positions > kMaxIndexedPositions) {
    object.Invalid(keep_key, fmt::format("an indexer takes at most {} positions, and "
                                         "max_position_embeddings is more",
                                         kMaxIndexedPositions));
  }
  return indexer;
}

MoeConfig ReadSoftmaxMoe(const ConfigObject& root, size_t layers, const char* width_key) {
  const char* count_key = root.Has("num_local_experts") ? "num_local_experts" : "num_experts";
  const size_t experts = root.Integer(count_key, 1, kMaxExpertsInAll / layers);
  const size_t top_k = root.Integer("num_experts_per_tok", 1, experts),
               width = root.Size(width_key);
  // A TensorRef counts the weights of one stacked expert in 32 bits.
  if (2 * width * root.Size("hidden_size") > UINT32_MAX)
    root.Invalid(width_key, "that makes an expert of more than 2^32 weights");
  return {
      .experts = experts, .top_k = top_k, .expert_width = width, .score = RouterScore::kSoftmax};
}

Architecture BindDecoder(const TensorScope& root, const ModelConfig& config,
                         const std::function<Layer(const TensorScope&, size_t)>& bind_layer,
                         const std::function<ResidualSpec(const TensorScope&)>& head_residual,
                         const std::string& body) {
  const TensorScope model = root.In(body);
  Architecture all = {model.Tensor("embed_tokens.weight", TensorRole::kEmbedding, DType::kBf16,
                                   {config.vocabulary, config.hidden})};
  for (size_t l = 0; l < config.layers; ++l)
    all.layers.push_back(bind_layer(model.In("layers").InLayer(l), l));
  all.head_residual =
      head_residual ? head_residual(model) : PreNorm(BindNorm(model, "norm", config));
  all.head = config.tied_embeddings ? WeightRef::Bf16(all.embedding)
                                    : root.PlainMatrix("lm_head", config.vocabulary, config.hidden);
  return all;
}

PreNormSpec BindNorm(const TensorScope& scope, const std::string& name, const ModelConfig& config,
                     float output_scale) {
  return {scope.Gain(name, config.hidden), config.norm_epsilon, output_scale};
}

GqaTensors BindGqa(const TensorScope& scope, size_t hidden, const GqaConfig& config) {
  const size_t width = config.heads * config.head_dim, shared = config.groups * config.head_dim;
  return {scope.Matrix("q_proj", config.gated ? 2 * width : width, hidden),
          scope.Matrix("k_proj", shared, hidden), scope.Matrix("v_proj", shared, hidden),
          scope.Matrix("o_proj", hidden, width)};
}

MlpWeights BindMlp(const TensorScope& scope, size_t hidden, size_t width) {
  return {scope.Matrix("gate_proj", width, hidden), scope.Matrix("up_proj", width, hidden),
          scope.Matrix("down_proj", hidden, width)};
}

std::vector<MlpWeights> BindStackedExperts(const TensorScope& scope, const ModelConfig& config,
                                           const char* gate_up, const char* down) {
  const size_t count = config.moe.experts, width = config.moe.expert_width, hidden = config.hidden;
  const TensorRef in =
      scope.Tensor(gate_up, TensorRole::kMatrix, DType::kBf16, {count, 2 * width, hidden});
  const TensorRef out =
      scope.Tensor(down, TensorRole::kMatrix, DType::kBf16, {count, hidden, width});
  std::vector<MlpWeights> experts(count);
  for (size_t e = 0; e < count; ++e) {
    experts[e] = {WeightRef::Bf16(in.Part(2 * e, width, hidden)),
                  WeightRef::Bf16(in.Part(2 * e + 1, width, hidden)),
                  WeightRef::Bf16(out.Part(e, hidden, width))};
  }
  return experts;
}

std::vector<MlpWeights> BindExperts(const TensorScope& scope, const ModelConfig& config,
                                    bool published_stacked) {
  if (scope.Has(kStackedGateUp, published_stacked)) return BindStackedExperts(scope, config);
  std::vector<MlpWeights> experts(config.moe.experts);
  for (size_t e = 0; e < experts.size(); ++e)
    experts[e] =
        BindMlp(scope.In("experts." + std::to_string(e)), config.hidden, config.moe.expert_width);
  return experts;
}

}  // namespace sluice
