#include "model/families/kimi.h"

#include <fmt/format.h>

#include <algorithm>
#include <string>

#include "model/families/conventions.h"
#include "weights/safetensors/refusal.h"

namespace sluice {
namespace {

using enum TensorRole;
using enum DType;

// The keys of config.json.

// config.json counts layers from 1.
void MarkKdaLayers(const ConfigObject& linear, std::vector<KimiConfig::LayerKind>& layers) {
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

void MarkLayers(const ConfigObject& text, std::vector<KimiConfig::LayerKind>& layers) {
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
  text.RequireIfGiven("num_key_value_heads", mla.heads);
  text.CheckProduct("num_attention_heads",
                    mla.heads * (mla.nope_dim + std::max(mla.rope_dim, mla.value_dim)));
  return mla;
}

// Every MLA layer must have an indexer of its own, which rotates nothing.
IndexerConfig ParseIndexer(const ConfigObject& text, const ConfigObject& dsa,
                           const KimiConfig& config) {
  std::vector<size_t> mla_layers;
  for (size_t l = 0; l < config.layers; ++l) {
    if (!config.kinds[l].kda) mla_layers.push_back(l + 1);
  }
  if (dsa.Has("dsa_layers") &&
      !std::ranges::is_permutation(dsa.Integers("dsa_layers", 0, config.layers), mla_layers))
    dsa.Unsupported("dsa_layers", "the list of all MLA layers, counted from 1");
  dsa.RequireIfGiven("index_rope_dim", 0);
  dsa.RequireIfGiven("index_topk_freq", 1);
  if (dsa.Has("index_k_norm_type")) dsa.RequireText("index_k_norm_type", "layernorm");
  if (config.mla.q_rank == 0)
    text.Invalid("q_lora_rank", "the indexer takes its queries from that factor");
  return ReadIndexer(dsa, config, "index_num_heads", "index_head_dim", "index_topk");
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
    group.Object("weights").RequireIfGiven("group_size", kMxfp4GroupColumns);
    group.Object("weights").RequireIfGiven("num_bits", 4);
  }
}

void ReadMoe(const ConfigObject& text, size_t moe_layers, KimiConfig& config) {
  if (text.Has("moe_router_activation_func")) {
    text.RequireText("moe_router_activation_func", "sigmoid");
  }
  text.RequireIfGiven("num_expert_group", 1);
  text.RequireIfGiven("topk_group", 1);

  MoeConfig& moe = config.moe;
  moe.experts = text.Integer("num_experts", 1, kMaxExpertsInAll / moe_layers);
  moe.top_k = text.Integer("num_experts_per_token", 1, moe.experts);
  moe.expert_width = text.Size("moe_intermediate_size");
  moe.latent = text.SizeOr("routed_expert_hidden_size", 0);
  config.latent_norm = text.Flag("latent_moe_use_norm", false) && moe.latent != 0;
  config.shared_width = text.CountOrZero("num_shared_experts") * moe.expert_width;
  text.CheckProduct("num_shared_experts", config.shared_width);
  moe.renormalize = text.Flag("moe_renormalize", true) && moe.top_k > 1;
  moe.scale = text.PositiveOr("routed_scaling_factor", 1);

  const char* input_key = moe.latent != 0 ? "routed_expert_hidden_size" : "hidden_size";
  for (const char* key : {input_key, "moe_intermediate_size"}) {
    if (config.mxfp4 && text.Size(key) % kMxfp4GroupColumns != 0) {
      text.Invalid(key, fmt::format("MXFP4 experts need a multiple of {}", kMxfp4GroupColumns));
    }
  }
}

// SiTU caps both branches of an MLP with tanh. With neither cap it is SiLU.
GluLimits ParseActivation(const ConfigObject& text) {
  const std::string name = text.Text("hidden_act");
  if (name == "silu") return {};
  if (name != "situ") text.Unsupported("hidden_act", R"("situ" and "silu")");
  GluLimits situ = {.gate = text.PositiveOr("activation_situ_beta", 1)};
  if (text.Has("activation_situ_linear_beta"))
    situ.up = text.Positive("activation_situ_linear_beta");
  return situ;
}

// The names of the tensors.

KdaTensors BindKda(const TensorScope& scope, const KimiConfig& all) {
  const KdaConfig& config = all.kda;
  // Kimi-Linear publishes more of the vectors in BF16 than K3, which nests its text model.
  const bool nested = !all.tensor_prefix.empty();
  const DType wide = nested ? kF32 : kBf16;
  const size_t hidden = all.hidden, width = config.heads * config.head_dim;
  KdaTensors kda;
  kda.q = scope.Matrix("q_proj", width, hidden);
  kda.k = scope.Matrix("k_proj", width, hidden);
  kda.v = scope.Matrix("v_proj", width, hidden);
  kda.q_conv = scope.Tensor("q_conv1d.weight", kConvolution, wide, {width, 1, config.conv_taps});
  kda.k_conv = scope.Tensor("k_conv1d.weight", kConvolution, wide, {width, 1, config.conv_taps});
  kda.v_conv = scope.Tensor("v_conv1d.weight", kConvolution, wide, {width, 1, config.conv_taps});
  kda.f_a = scope.Matrix("f_a_proj", config.head_dim, hidden);
  kda.f_b = scope.Matrix("f_b_proj", width, config.head_dim);
  kda.dt_bias = scope.Tensor("dt_bias", kDecayBias, kF32, {width});
  const size_t padded = std::max(config.heads, config.head_dim);
  kda.a_log = nested ? scope.Tensor("A_log", kDecayRate, kF32, {padded}, padded - config.heads)
                     : scope.Tensor("A_log", kDecayRate, kF32, {1, 1, config.heads, 1});
  kda.beta = scope.Matrix("b_proj", config.heads, hidden);
  if (config.full_rank_gate) {
    kda.gate = scope.Matrix("g_proj", width, hidden);
  } else {
    kda.gate_a = scope.Matrix("g_a_proj", config.head_dim, hidden);
    kda.gate = scope.Matrix("g_b_proj", width, config.head_dim);
  }
  kda.out_norm = scope.Tensor("o_norm.weight", kGain, wide, {config.head_dim});
  kda.out = scope.Matrix("o_proj", hidden, width);
  return kda;
}

PositionIndexerTensors BindIndexer(const TensorScope& scope, const KimiConfig& all) {
  const IndexerConfig& config = all.indexer;
  return {.config = config,
          .norm_epsilon = all.norm_epsilon,
          .q = scope.Matrix("wq_b", config.heads * config.head_dim, all.mla.q_rank),
          .k = scope.Matrix("wk", config.head_dim, all.hidden),
          .head_weights = scope.Matrix("weights_proj", config.heads, all.hidden),
          .k_norm = scope.Gain("k_norm", config.head_dim),
          .k_bias = scope.Tensor("k_norm.bias", kBias, kBf16, {config.head_dim})};
}

MlaTensors BindMla(const TensorScope& scope, const KimiConfig& all) {
  const MlaConfig& config = all.mla;
  const size_t hidden = all.hidden;
  const size_t query_width = config.heads * (config.nope_dim + config.rope_dim);
  const size_t value_width = config.heads * config.value_dim;
  MlaTensors mla;
  if (config.q_rank != 0) {
    mla.q_a = scope.Matrix("q_a_proj", config.q_rank, hidden);
    mla.q_norm = scope.Gain("q_a_layernorm", config.q_rank);
    mla.q = scope.Matrix("q_b_proj", query_width, config.q_rank);
  } else {
    mla.q = scope.Matrix("q_proj", query_width, hidden);
  }
  mla.kv_a = scope.Matrix("kv_a_proj_with_mqa", config.kv_rank + config.rope_dim, hidden);
  mla.kv_norm = scope.Gain("kv_a_layernorm", config.kv_rank);
  mla.kv_b =
      scope.Matrix("kv_b_proj", config.heads * config.nope_dim + value_width, config.kv_rank);
  if (config.output_gate) mla.gate = scope.Matrix("g_proj", value_width, hidden);
  mla.out = scope.Matrix("o_proj", hidden, value_width);
  if (all.indexer.heads != 0) mla.indexer = BindIndexer(scope.In("indexer"), all);
  return mla;
}

WeightRef BindExpertMatrix(const TensorScope& scope, const std::string& name, uint32_t rows,
                           uint32_t cols, bool mxfp4) {
  if (!mxfp4) return scope.Matrix(name, rows, cols);
  constexpr FormatTraits kTraits = TraitsOf(WeightFormat::kMxfp4);
  return {
      WeightFormat::kMxfp4, rows, cols,
      scope.Tensor(name + ".weight_packed", kMxfp4Codes, kU8, {rows, kTraits.CodeBytes(cols)}),
      scope.Tensor(name + ".weight_scale", kMxfp4Scales, kU8, {rows, kTraits.ScaleBytes(cols)})};
}

MoeTensors BindKimiMoe(const TensorScope& layer, const KimiConfig& config) {
  const TensorScope scope = layer.In("block_sparse_moe");
  if (scope.Has(kStackedGateUp) || layer.In("mlp").Has(kStackedGateUp)) {
    Refuse(
        "{} has stacked experts (gate_up_proj), which Sluice does not read for Kimi models. Use a "
        "copy with separate tensors for each expert, as Moonshot publishes it.",
        scope.source().file);
  }
  const size_t hidden = config.hidden, latent = config.moe.latent, count = config.moe.experts;
  MoeTensors moe = {scope.Matrix("gate", count, hidden),
                    scope.Tensor("gate.e_score_correction_bias", kBias,
                                 config.tensor_prefix.empty() ? kBf16 : kF32, {count})};
  if (latent != 0) {
    moe.latent_down = scope.Matrix("routed_expert_down_proj", latent, hidden);
    moe.latent_up = scope.Matrix("routed_expert_up_proj", hidden, latent);
  }
  if (config.latent_norm) moe.latent_norm = scope.Gain("routed_expert_norm", latent);
  if (config.shared_width != 0)
    moe.shared = BindMlp(scope.In("shared_experts"), hidden, config.shared_width);
  const size_t io = latent != 0 ? latent : hidden, width = config.moe.expert_width;
  moe.experts.resize(count);
  for (size_t e = 0; e < count; ++e) {
    const TensorScope expert = scope.In("experts." + std::to_string(e));
    moe.experts[e] = {.gate = BindExpertMatrix(expert, "w1", width, io, config.mxfp4),
                      .up = BindExpertMatrix(expert, "w3", width, io, config.mxfp4),
                      .down = BindExpertMatrix(expert, "w2", io, width, config.mxfp4)};
  }
  return moe;
}

PreNormSpec BindMixer(const TensorScope& scope, const std::string& mixer, const char* norm,
                      const KimiConfig& config, bool starts_block = false) {
  PreNormSpec spec = BindNorm(scope, norm, config);
  if (config.residual_block == 0) return spec;
  spec.mixer_norm = scope.Gain(mixer + "_res_norm", config.hidden);
  spec.mixer_projection =
      scope.Tensor(mixer + "_res_proj.weight", kMixerRow, kBf16, {1, config.hidden});
  spec.starts_block = starts_block;
  return spec;
}

// The layers.

Layer BindKimiLayer(const KimiConfig& config, const TensorScope& layer, size_t l) {
  const auto [kda, moe] = config.kinds[l];
  const bool starts_block = config.residual_block != 0 && l % config.residual_block == 0;
  const TensorScope attention = layer.In("self_attn");
  // transformers saves Kimi-Linear's dense layer under the name of the others.
  const char* mlp = layer.Has("block_sparse_moe.gate_proj.weight") ? "block_sparse_moe" : "mlp";
  return {
      PreNorm(BindMixer(layer, "self_attention", "input_layernorm", config, starts_block)),
      kda ? KdaAttention(config.kda, BindKda(attention, config))
          : MlaAttention(config.mla, BindMla(attention, config)),
      PreNorm(BindMixer(layer, "mlp", "post_attention_layernorm", config)),
      moe ? FeedForwardSpec(BindKimiMoe(layer, config))
          : DenseMlp(BindMlp(layer.In(mlp), config.hidden, config.dense_width), config.moe.limits)};
}

Architecture BindKimi(const KimiConfig& config, const TensorScope& root) {
  return BindDecoder(root, config, std::bind_front(BindKimiLayer, config),
                     [&](const TensorScope& model) {
                       return PreNorm(BindMixer(model, "output_attn", "norm", config));
                     });
}

}  // namespace

KimiConfig ReadKimiConfig(const ConfigObject& root, bool nested) {
  const ConfigObject text = nested ? root.Object("text_config") : root;
  if (nested && text.Has("model_type")) text.RequireText("model_type", "kimi_linear");
  KimiConfig config = {ReadCommonConfig(root, text)};
  config.tensor_prefix = nested ? "language_model." : "";
  config.reads_images = true;
  config.residual_block = text.SizeOr("attn_res_block_size", 0);
  config.moe.limits = ParseActivation(text);
  const ConfigObject& quantized = text.Has("quantization_config") ? text : root;
  config.mxfp4 = quantized.Has("quantization_config");
  if (config.mxfp4) RequireMxfp4(quantized.Object("quantization_config"));

  config.kinds.resize(config.layers);
  MarkLayers(text, config.kinds);
  const size_t kda_layers = std::ranges::count_if(config.kinds, &KimiConfig::LayerKind::kda);
  const size_t moe_layers = std::ranges::count_if(config.kinds, &KimiConfig::LayerKind::moe);
  config.recurrent = kda_layers > 0;
  if (kda_layers > 0) config.kda = ParseKda(text.Object("linear_attn_config"));
  config.kda.norm_epsilon = config.norm_epsilon;
  if (kda_layers < config.layers) config.mla = ParseMla(text);
  if (const ConfigObject& owner = text.Has("dsa_config") ? text : root;
      owner.Has("dsa_config") && kda_layers < config.layers)
    config.indexer = ParseIndexer(text, owner.Object("dsa_config"), config);
  if (moe_layers > 0) ReadMoe(text, moe_layers, config);
  if (moe_layers < config.layers) config.dense_width = text.Size("intermediate_size");
  config.bind = std::bind_front(BindKimi, config);
  return config;
}

ModelConfig ReadKimiK3(const ConfigObject& root) { return ReadKimiConfig(root, /*nested=*/true); }
ModelConfig ReadKimiLinear(const ConfigObject& root) {
  return ReadKimiConfig(root, /*nested=*/false);
}

}  // namespace sluice
