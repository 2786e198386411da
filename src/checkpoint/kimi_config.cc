#include "checkpoint/model_config.h"

#include <algorithm>
#include <limits>

#include "checkpoint/config_object.h"
#include "checkpoint/refusal.h"

namespace sluice {
namespace {

// These bound the table of tensors. K3 has 93 layers and 82,432 experts in all.
constexpr size_t kMaxLayers = 4096;
constexpr size_t kMaxExpertsInAll = size_t{1} << 20;

constexpr size_t kMaxTokenOrPosition = std::numeric_limits<int32_t>::max();
constexpr size_t kDefaultPositions = size_t{1} << 20;

// A width that is `key` times something else must be a size too.
void CheckProduct(const ConfigObject& object, const char* key, size_t product) {
  if (product > kMaxConfigSize) {
    object.Invalid(key, fmt::format("that makes a width of {}, above {}", product, kMaxConfigSize));
  }
}

void RequireText(const ConfigObject& object, const char* key, std::string_view supported) {
  if (!object.Has(key) || object.Text(key) != supported) object.Unsupported(key, Quoted(supported));
}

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

std::vector<LayerKind> ParseLayers(const ConfigObject& text) {
  std::vector<LayerKind> layers(text.Integer("num_hidden_layers", 1, kMaxLayers));
  if (text.Has("linear_attn_config")) MarkKdaLayers(text.Object("linear_attn_config"), layers);
  if (text.Has("num_experts")) {
    const size_t period = text.SizeOr("moe_layer_freq", 1);
    for (size_t l = text.CountOrZero("first_k_dense_replace"); l < layers.size(); ++l) {
      layers[l].moe = l % period == 0;
    }
  }
  return layers;
}

KdaConfig ParseKda(const ConfigObject& linear) {
  KdaConfig kda{.heads = linear.Size("num_heads"),
                .head_dim = linear.Size("head_dim"),
                .conv_taps = linear.Size("short_conv_kernel_size"),
                .full_rank_gate = linear.Flag("use_full_rank_gate", false)};
  CheckProduct(linear, "num_heads", kda.heads * kda.head_dim);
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
  CheckProduct(text, "num_attention_heads",
               mla.heads * (mla.nope_dim + std::max(mla.rope_dim, mla.value_dim)));
  return mla;
}

void RequireMxfp4(const ConfigObject& quantization) {
  RequireText(quantization, "quant_method", "compressed-tensors");
  RequireText(quantization, "format", "mxfp4-pack-quantized");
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
    RequireText(text, "moe_router_activation_func", "sigmoid");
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
  CheckProduct(text, "num_shared_experts", moe.shared_width);
  moe.renormalize = text.Flag("moe_renormalize", true);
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

size_t ParseMaxPositions(const ConfigObject& text) {
  for (const char* key : {"max_position_embeddings", "model_max_length"}) {
    if (text.Has(key)) return text.Integer(key, 1, kMaxTokenOrPosition);
  }
  return kDefaultPositions;
}

// An id beyond the vocabulary can never be generated, so it is left out.
void AddEndTokens(const ConfigObject& object, ModelConfig& config) {
  std::vector<TokenId>& tokens = config.end_tokens;
  for (const size_t id : object.Integers("eos_token_id", 0, kMaxTokenOrPosition)) {
    if (id < config.vocabulary) tokens.push_back(static_cast<TokenId>(id));
  }
  std::sort(tokens.begin(), tokens.end());
  tokens.erase(std::unique(tokens.begin(), tokens.end()), tokens.end());
}

// Whether the text model lies in `text_config`, beside a vision tower.
bool IsNested(const ConfigObject& root) {
  const std::string type = root.Has("model_type") ? root.Text("model_type") : "";
  if (type != "kimi_k3" && type != "kimi_linear") {
    root.Unsupported("model_type", R"(the architectures "kimi_k3" and "kimi_linear")");
  }
  return type == "kimi_k3";
}

}  // namespace

ModelConfig ParseModelConfig(std::string_view json, const std::string& source) {
  const ConfigObject root = ConfigObject::Parse(json, source);
  const bool nested = IsNested(root);
  const ConfigObject text = nested ? root.Object("text_config") : root;
  if (text.Has("model_type")) RequireText(text, "model_type", "kimi_linear");

  ModelConfig config;
  config.tensor_prefix = nested ? "language_model." : "";
  config.hidden = text.Size("hidden_size");
  config.vocabulary = text.Size("vocab_size");
  config.residual_block = text.SizeOr("attn_res_block_size", 0);
  config.max_positions = ParseMaxPositions(text);
  config.norm_epsilon = text.Positive("rms_norm_eps");
  config.tied_embeddings =
      text.Flag("tie_word_embeddings", root.Flag("tie_word_embeddings", false));
  config.sparse_attention = text.Has("dsa_config") || root.Has("dsa_config");
  config.activation = ParseActivation(text);
  AddEndTokens(root, config);
  AddEndTokens(text, config);

  const ConfigObject& quantized = text.Has("quantization_config") ? text : root;
  const bool mxfp4 = quantized.Has("quantization_config");
  if (mxfp4) RequireMxfp4(quantized.Object("quantization_config"));

  config.layers = ParseLayers(text);
  size_t kda_layers = 0;
  size_t moe_layers = 0;
  for (const LayerKind kind : config.layers) {
    kda_layers += kind.kda;
    moe_layers += kind.moe;
  }
  if (kda_layers > 0) config.kda = ParseKda(text.Object("linear_attn_config"));
  if (kda_layers < config.layers.size()) config.mla = ParseMla(text);
  if (moe_layers > 0) config.moe = ParseMoe(text, moe_layers, mxfp4);
  if (moe_layers < config.layers.size()) config.dense_width = text.Size("intermediate_size");
  return config;
}

void ApplyGenerationConfig(std::string_view json, const std::string& source, ModelConfig& config) {
  AddEndTokens(ConfigObject::Parse(json, source), config);
}

}  // namespace sluice
