#include <algorithm>

#include "model/checkpoint/family_configs.h"

namespace sluice {
namespace {

float PositiveOr(const ConfigObject& object, const char* key, float fallback) {
  return object.Has(key) ? object.Positive(key) : fallback;
}

void ReadStretch(const ConfigObject& scaling, size_t max_positions, RopeConfig& rope) {
  const char* key = scaling.Has("type") && !scaling.Has("rope_type") ? "type" : "rope_type";
  const std::string type = scaling.Has(key) ? scaling.Text(key) : "default";
  if (type == "default") return;
  if (type != "llama3" && type != "yarn")
    scaling.Unsupported(key, R"("default", "llama3" and "yarn")");
  rope.factor = scaling.Positive("factor");
  rope.original_positions = scaling.SizeOr("original_max_position_embeddings", max_positions);
  if (type == "llama3") {
    rope.stretch = RopeConfig::Stretch::kLlama3;
    rope.beta_slow = scaling.Positive("low_freq_factor");
    rope.beta_fast = scaling.Positive("high_freq_factor");
    return;
  }
  for (const char* other : {"attention_factor", "mscale", "mscale_all_dim", "truncate"}) {
    if (scaling.Has(other)) scaling.Unsupported(other, "its default");
  }
  rope.stretch = RopeConfig::Stretch::kYarn;
  rope.beta_slow = PositiveOr(scaling, "beta_slow", 1);
  rope.beta_fast = PositiveOr(scaling, "beta_fast", 32);
  rope.mscale = 1;
}

// Since version 5, transformers writes all of it under one key.
RopeConfig ParseLlamaRope(const ConfigObject& root, size_t max_positions) {
  RopeConfig rope = {.theta = PositiveOr(root, "rope_theta", 10000),
                     .stretch = RopeConfig::Stretch::kNone};
  std::vector objects = {root};
  for (const char* key : {"rope_scaling", "rope_parameters"}) {
    if (!root.Has(key)) continue;
    const ConfigObject& object = objects.emplace_back(root.Object(key));
    rope.theta = PositiveOr(object, "rope_theta", static_cast<float>(rope.theta));
    ReadStretch(object, max_positions, rope);
  }
  for (const ConfigObject& object : objects) {
    if (PositiveOr(object, "partial_rotary_factor", 1) != 1)
      object.Unsupported("partial_rotary_factor", "1");
  }
  return rope;
}

GqaConfig ParseGqa(const ConfigObject& root, const ModelConfig& config) {
  GqaConfig gqa = {.heads = root.Size("num_attention_heads")};
  gqa.groups = root.SizeOr("num_key_value_heads", gqa.heads);
  gqa.head_norms = config.family == Family::kQwen3;
  gqa.head_dim = root.SizeOr("head_dim", config.hidden / gqa.heads);
  if (gqa.heads % gqa.groups != 0) root.Invalid("num_key_value_heads", "it must divide the heads");
  if (gqa.head_dim == 0 || gqa.head_dim % 2 != 0)
    root.Invalid("num_attention_heads", "a head's width must be even");
  root.CheckProduct("num_attention_heads", gqa.heads * gqa.head_dim);
  if (config.family == Family::kGranite) gqa.scale = PositiveOr(root, "attention_multiplier", 1);
  gqa.rope = ParseLlamaRope(root, config.max_positions);
  return gqa;
}

void ReadSoftmaxMoe(const ConfigObject& root, ModelConfig& config) {
  const bool granite = config.family == Family::kGranite;
  const size_t period = root.SizeOr("decoder_sparse_step", 1);
  for (size_t l = 0; l < config.layers.size(); ++l) config.layers[l].moe = (l + 1) % period == 0;
  for (const size_t l : root.Integers("mlp_only_layers", 0, config.layers.size() - 1))
    config.layers[l].moe = false;
  if (std::ranges::none_of(config.layers, &LayerKind::moe)) return;
  MoeConfig& moe = config.moe;
  moe.experts = root.Integer(root.Has("num_local_experts") ? "num_local_experts" : "num_experts", 1,
                             kMaxExpertsInAll / config.layers.size());
  moe.top_k = root.Integer("num_experts_per_tok", 1, moe.experts);
  moe.expert_width = root.Size(granite ? "intermediate_size" : "moe_intermediate_size");
  moe.softmax = true;
  moe.renormalize = granite || root.Flag("norm_topk_prob", false);
  if (granite && 2 * moe.expert_width * config.hidden > UINT32_MAX)
    root.Invalid("intermediate_size", "that makes an expert of more than 2^32 weights");
}

}  // namespace

void ReadLlamaConfig(const ConfigObject& root, ModelConfig& config) {
  root.RequireText("hidden_act", "silu");
  root.RequireAllTexts("layer_types", "full_attention");
  for (const char* key : {"attention_bias", "mlp_bias", "use_sliding_window"}) {
    if (root.Flag(key, false)) root.Unsupported(key, "false");
  }
  if (root.Has("quantization_config")) root.Unsupported("quantization_config", "BF16 weights");
  config.gqa = ParseGqa(root, config);
  if (root.Text("model_type").ends_with("moe")) ReadSoftmaxMoe(root, config);
  if (config.family != Family::kGranite) return;
  config.embedding_scale = PositiveOr(root, "embedding_multiplier", 1);
  config.residual_scale = PositiveOr(root, "residual_multiplier", 1);
  config.logit_divisor = PositiveOr(root, "logits_scaling", 1);
}

}  // namespace sluice
