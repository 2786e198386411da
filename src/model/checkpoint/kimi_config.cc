#include <algorithm>

#include "model/checkpoint/family_configs.h"
#include "weights/safetensors/refusal.h"

namespace sluice {
namespace {

void RequireIfGiven(const ConfigObject& object, const char* key, size_t supported) {
  if (object.SizeOr(key, supported) != supported) {
    object.Unsupported(key, std::to_string(supported));
  }
}

// The file counts layers from 1.
void MarkKdaLayers(const ConfigObject& linear, std::vector<LayerKind>& layers) {
  for (const size_t number : linear.Integers("kda_layers", 1, layers.size())) {
    layers[number - 1].kda = true;
  }
  if (!linear.Has("full_attn_layers")) return;
  const std::vector<size_t> full = linear.Integers("full_attn_layers", 1, layers.size());
  for (size_t number = 1; number <= layers.size(); ++number) {
    const bool listed = std::find(full.begin(), full.end(), number) != full.end();
    if (listed == layers[number - 1].kda) {
      linear.Invalid("full_attn_layers",
                     fmt::format("layer {} must be in just one of it and kda_layers", number));
    }
  }
}

void MarkLayers(const ConfigObject& text, std::vector<LayerKind>& layers) {
  if (text.Has("linear_attn_config")) MarkKdaLayers(text.Object("linear_attn_config"), layers);
  if (text.Has("num_experts")) {
    const size_t period = text.SizeOr("moe_layer_freq", 1);
    for (size_t l = text.CountOrZero("first_k_dense_replace"); l < layers.size(); ++l) {
      layers[l].moe = l % period == 0;
    }
  }
}

KdaConfig ParseKda(const ConfigObject& linear) {
  KdaConfig kda{.heads = linear.Size("num_heads"),
                .head_dim = linear.Size("head_dim"),
                .conv_taps = linear.Size("short_conv_kernel_size"),
                .full_rank_gate = linear.Flag("use_full_rank_gate", false)};
  linear.CheckProduct("num_heads", kda.heads * kda.head_dim);
  if (linear.Has("gate_lower_bound")) {
    const float bound = linear.Number("gate_lower_bound");
    if (bound > 0) linear.Invalid("gate_lower_bound", "the logarithm of a decay is not positive");
    kda.gate_lower_bound = bound;
  }
  return kda;
}

MlaConfig ParseMla(const ConfigObject& text) {
  if (!text.Flag("mla_use_nope", false)) {
    text.Unsupported("mla_use_nope", "true (attention without rotary positions)");
  }
  const MlaConfig mla{.heads = text.Size("num_attention_heads"),
                      .q_rank = text.SizeOr("q_lora_rank", 0),
                      .kv_rank = text.Size("kv_lora_rank"),
                      .nope_dim = text.Size("qk_nope_head_dim"),
                      .rope_dim = text.Size("qk_rope_head_dim"),
                      .value_dim = text.Size("v_head_dim"),
                      .output_gate = text.Flag("mla_use_output_gate", false)};
  RequireIfGiven(text, "num_key_value_heads", mla.heads);
  text.CheckProduct("num_attention_heads",
                    mla.heads * (mla.nope_dim + std::max(mla.rope_dim, mla.value_dim)));
  return mla;
}

void RequireMxfp4(const ConfigObject& quantization) {
  quantization.RequireText("quant_method", "compressed-tensors");
  quantization.RequireText("format", "mxfp4-pack-quantized");
  if (!quantization.Has("config_groups")) return;
  for (const ConfigObject& group : quantization.ObjectsIn("config_groups")) {
    for (const char* key : {"input_activations", "output_activations"}) {
      if (group.Has(key)) group.Unsupported(key, "activations that are not quantised");
    }
    if (!group.Has("weights")) continue;
    RequireIfGiven(group.Object("weights"), "group_size", kMxfp4GroupColumns);
    RequireIfGiven(group.Object("weights"), "num_bits", 4);
  }
}

MoeConfig ParseMoe(const ConfigObject& text, size_t moe_layers, bool mxfp4) {
  if (text.Has("moe_router_activation_func")) {
    text.RequireText("moe_router_activation_func", "sigmoid");
  }
  RequireIfGiven(text, "num_expert_group", 1);
  RequireIfGiven(text, "topk_group", 1);

  MoeConfig moe;
  moe.experts = text.Integer("num_experts", 1, kMaxExpertsInAll / moe_layers);
  moe.top_k = text.Integer("num_experts_per_token", 1, moe.experts);
  moe.expert_width = text.Size("moe_intermediate_size");
  moe.latent = text.SizeOr("routed_expert_hidden_size", 0);
  moe.latent_norm = text.Flag("latent_moe_use_norm", false) && moe.latent != 0;
  moe.shared_width = text.CountOrZero("num_shared_experts") * moe.expert_width;
  text.CheckProduct("num_shared_experts", moe.shared_width);
  moe.renormalize = text.Flag("moe_renormalize", true) && moe.top_k > 1;
  if (text.Has("routed_scaling_factor")) moe.scale = text.Positive("routed_scaling_factor");
  moe.mxfp4 = mxfp4;

  const char* input_key = moe.latent != 0 ? "routed_expert_hidden_size" : "hidden_size";
  for (const char* key : {input_key, "moe_intermediate_size"}) {
    if (mxfp4 && text.Size(key) % kMxfp4GroupColumns != 0) {
      text.Invalid(key, fmt::format("MXFP4 experts need a multiple of {}", kMxfp4GroupColumns));
    }
  }
  return moe;
}

ActivationConfig ParseActivation(const ConfigObject& text) {
  const std::string name = text.Text("hidden_act");
  if (name == "silu") return {};
  if (name != "situ") text.Unsupported("hidden_act", R"("situ" and "silu")");
  ActivationConfig situ{.gate_cap = 1.0f};
  if (text.Has("activation_situ_beta")) situ.gate_cap = text.Positive("activation_situ_beta");
  if (text.Has("activation_situ_linear_beta")) {
    situ.up_cap = text.Positive("activation_situ_linear_beta");
  }
  return situ;
}

}  // namespace

void ReadKimiConfig(const ConfigObject& root, const ConfigObject& text, ModelConfig& config) {
  config.residual_block = text.SizeOr("attn_res_block_size", 0);
  if (const ConfigObject& owner = text.Has("dsa_config") ? text : root; owner.Has("dsa_config")) {
    config.sparse_attention = true;
    config.indexer_positions =
        owner.Object("dsa_config").SizeOr("index_topk", config.indexer_positions);
  }
  config.activation = ParseActivation(text);

  const ConfigObject& quantized = text.Has("quantization_config") ? text : root;
  const bool mxfp4 = quantized.Has("quantization_config");
  if (mxfp4) RequireMxfp4(quantized.Object("quantization_config"));

  MarkLayers(text, config.layers);
  size_t kda_layers = 0;
  size_t moe_layers = 0;
  for (const LayerKind kind : config.layers) {
    kda_layers += kind.kda;
    moe_layers += kind.moe;
  }
  if (kda_layers > 0) config.kda = ParseKda(text.Object("linear_attn_config"));
  if (kda_layers < config.layers.size()) config.mla = ParseMla(text);
  if (moe_layers > 0) config.moe = ParseMoe(text, moe_layers, mxfp4);
}

}  // namespace sluice
