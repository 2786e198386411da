#include "model/families/conventions.h"

#include <string>
#include <vector>

namespace sluice {
namespace {

// Reads how rotary positions are scaled for a longer context, as Llama 3 or YaRN does it.
void ReadStretch(const ConfigObject& scaling, size_t max_positions, RopeConfig& rope) {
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
    if (scaling.Has(other)) scaling.Unsupported(other, "its default");
  }
  rope.stretch = RopeConfig::Stretch::kYarn;
  rope.beta_slow = scaling.PositiveOr("beta_slow", 1);
  rope.beta_fast = scaling.PositiveOr("beta_fast", 32);
  rope.mscale = 1;
}

// Since version 5, transformers writes all rotary settings under `rope_parameters`.
RopeConfig ReadRope(const ConfigObject& root, size_t max_positions) {
  RopeConfig rope = {.theta = root.PositiveOr("rope_theta", 10000),
                     .stretch = RopeConfig::Stretch::kNone};
  std::vector objects = {root};
  for (const char* key : {"rope_scaling", "rope_parameters"}) {
    if (!root.Has(key)) continue;
    const ConfigObject& object = objects.emplace_back(root.Object(key));
    rope.theta = object.PositiveOr("rope_theta", static_cast<float>(rope.theta));
    ReadStretch(object, max_positions, rope);
  }
  for (const ConfigObject& object : objects) {
    if (object.PositiveOr("partial_rotary_factor", 1) != 1)
      object.Unsupported("partial_rotary_factor", "1");
  }
  return rope;
}

}  // namespace

ModelConfig ReadPlainConfig(const ConfigObject& root) {
  ModelConfig config = ReadCommonConfig(root, root);
  root.RequireText("hidden_act", "silu");
  root.RequireAllTexts("layer_types", "full_attention");
  for (const char* key : {"attention_bias", "mlp_bias", "use_sliding_window"}) {
    if (root.Flag(key, false)) root.Unsupported(key, "false");
  }
  if (root.Has("quantization_config")) root.Unsupported("quantization_config", "BF16 weights");
  return config;
}

GqaConfig ReadGqa(const ConfigObject& root, const ModelConfig& config) {
  GqaConfig gqa = {.heads = root.Size("num_attention_heads"), .norm_epsilon = config.norm_epsilon};
  gqa.groups = root.SizeOr("num_key_value_heads", gqa.heads);
  gqa.head_dim = root.SizeOr("head_dim", config.hidden / gqa.heads);
  if (gqa.heads % gqa.groups != 0) root.Invalid("num_key_value_heads", "it must divide the heads");
  if (gqa.head_dim == 0 || gqa.head_dim % 2 != 0)
    root.Invalid("num_attention_heads", "a head's width must be even");
  root.CheckProduct("num_attention_heads", gqa.heads * gqa.head_dim);
  gqa.rope = ReadRope(root, config.max_positions);
  return gqa;
}

MoeConfig ReadSoftmaxMoe(const ConfigObject& root, size_t layers, const char* width_key) {
  const char* count_key = root.Has("num_local_experts") ? "num_local_experts" : "num_experts";
  const size_t experts = root.Integer(count_key, 1, kMaxExpertsInAll / layers);
  const size_t top_k = root.Integer("num_experts_per_tok", 1, experts),
               width = root.Size(width_key);
  // A TensorRef counts the weights of one stacked expert in 32 bits.
  if (2 * width * root.Size("hidden_size") > UINT32_MAX)
    root.Invalid(width_key, "that makes an expert of more than 2^32 weights");
  return {.experts = experts, .top_k = top_k, .expert_width = width, .softmax = true};
}

Architecture BindDecoder(const TensorScope& root, const ModelConfig& config,
                         const std::function<Layer(const TensorScope&, size_t)>& bind_layer,
                         const std::function<ResidualSpec(const TensorScope&)>& head_residual) {
  const TensorScope model = root.In("model");
  Architecture all = {model.Tensor("embed_tokens.weight", TensorRole::kEmbedding, DType::kBf16,
                                   {config.vocabulary, config.hidden})};
  for (size_t l = 0; l < config.layers; ++l)
    all.layers.push_back(bind_layer(model.In("layers").InLayer(l), l));
  all.head_residual =
      PreNorm(head_residual ? head_residual(model) : BindNorm(model, "norm", config));
  all.head = config.tied_embeddings ? WeightRef::Bf16(all.embedding)
                                    : root.Matrix("lm_head", config.vocabulary, config.hidden);
  return all;
}

ResidualSpec BindNorm(const TensorScope& scope, const std::string& name, const ModelConfig& config,
                      float output_scale) {
  return {scope.Gain(name, config.hidden), config.norm_epsilon, output_scale};
}

GqaTensors BindGqa(const TensorScope& scope, size_t hidden, const GqaConfig& config) {
  const size_t width = config.heads * config.head_dim, shared = config.groups * config.head_dim;
  return {scope.Matrix("q_proj", width, hidden), scope.Matrix("k_proj", shared, hidden),
          scope.Matrix("v_proj", shared, hidden), scope.Matrix("o_proj", hidden, width)};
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

}  // namespace sluice
