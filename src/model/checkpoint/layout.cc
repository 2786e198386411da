#include "model/checkpoint/layout.h"

#include <initializer_list>
#include <string>
#include <utility>
#include <vector>

namespace sluice {
namespace {

using enum TensorRole;
using enum DType;

// A place in the tree of tensor names.
class Scope {
 public:
  Scope(const TensorBinder& bind, std::string prefix, std::optional<size_t> layer = std::nullopt)
      : bind_(bind), prefix_(std::move(prefix)), layer_(layer) {}

  Scope In(const std::string& name) const { return {bind_, prefix_ + name + ".", layer_}; }
  Scope InLayer(size_t l) const { return {bind_, prefix_ + std::to_string(l) + ".", l}; }

  TensorRef Tensor(std::string_view name, TensorRole role, DType dtype,
                   std::initializer_list<uint64_t> shape) const {
    return bind_({std::string(prefix_).append(name), role, dtype, shape, layer_});
  }
  TensorRef Matrix(const std::string& name, size_t rows, size_t cols) const {
    return Tensor(name + ".weight", kMatrix, kBf16, {rows, cols});
  }
  TensorRef Gain(const std::string& name, size_t width) const {
    return Tensor(name + ".weight", kGain, kBf16, {width});
  }

 private:
  const TensorBinder& bind_;
  std::string prefix_;
  std::optional<size_t> layer_;
};

MixerTensors BindMixer(const Scope& scope, const std::string& name, const ModelConfig& config) {
  if (config.residual_block == 0) return {};
  return {.norm = scope.Gain(name + "_res_norm", config.hidden),
          .proj = scope.Tensor(name + "_res_proj.weight", kMixerRow, kBf16, {1, config.hidden})};
}

KdaTensors BindKda(const Scope& scope, size_t hidden, const KdaConfig& config) {
  const size_t width = config.heads * config.head_dim;
  KdaTensors kda;
  kda.q = scope.Matrix("q_proj", width, hidden);
  kda.k = scope.Matrix("k_proj", width, hidden);
  kda.v = scope.Matrix("v_proj", width, hidden);
  kda.q_conv = scope.Tensor("q_conv1d.weight", kConvolution, kF32, {width, 1, config.conv_taps});
  kda.k_conv = scope.Tensor("k_conv1d.weight", kConvolution, kF32, {width, 1, config.conv_taps});
  kda.v_conv = scope.Tensor("v_conv1d.weight", kConvolution, kF32, {width, 1, config.conv_taps});
  kda.f_a = scope.Matrix("f_a_proj", config.head_dim, hidden);
  kda.f_b = scope.Matrix("f_b_proj", width, config.head_dim);
  kda.dt_bias = scope.Tensor("dt_bias", kDecayBias, kF32, {width});
  kda.a_log = scope.Tensor("A_log", kDecayRate, kF32, {config.heads});
  kda.beta = scope.Matrix("b_proj", config.heads, hidden);
  if (config.full_rank_gate) {
    kda.gate = scope.Matrix("g_proj", width, hidden);
  } else {
    kda.gate_a = scope.Matrix("g_a_proj", config.head_dim, hidden);
    kda.gate = scope.Matrix("g_b_proj", width, config.head_dim);
  }
  kda.out_norm = scope.Tensor("o_norm.weight", kGain, kF32, {config.head_dim});
  kda.out = scope.Matrix("o_proj", hidden, width);
  return kda;
}

MlaTensors BindMla(const Scope& scope, size_t hidden, const MlaConfig& config) {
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
  return mla;
}

GqaTensors BindGqa(const Scope& scope, size_t hidden, const GqaConfig& config) {
  const size_t width = config.heads * config.head_dim, shared = config.groups * config.head_dim;
  return {.q = scope.Matrix("q_proj", width, hidden),
          .k = scope.Matrix("k_proj", shared, hidden),
          .v = scope.Matrix("v_proj", shared, hidden),
          .out = scope.Matrix("o_proj", hidden, width),
          .q_norm = config.head_norms ? scope.Gain("q_norm", config.head_dim) : TensorRef(),
          .k_norm = config.head_norms ? scope.Gain("k_norm", config.head_dim) : TensorRef()};
}

MlpTensors BindMlp(const Scope& scope, size_t hidden, size_t width) {
  return {.gate = scope.Matrix("gate_proj", width, hidden),
          .up = scope.Matrix("up_proj", width, hidden),
          .down = scope.Matrix("down_proj", hidden, width)};
}

// w1 is the gate, w3 the up projection and w2 the down projection.
ExpertTensors BindExpert(const Scope& scope, size_t input, const MoeConfig& config) {
  const size_t width = config.expert_width;
  if (!config.mxfp4) {
    return {.weights = {scope.Matrix("w1", width, input), scope.Matrix("w3", width, input),
                        scope.Matrix("w2", input, width)}};
  }
  constexpr size_t kGroup = kMxfp4GroupColumns;
  return {.weights = {scope.Tensor("w1.weight_packed", kMxfp4Codes, kU8, {width, input / 2}),
                      scope.Tensor("w3.weight_packed", kMxfp4Codes, kU8, {width, input / 2}),
                      scope.Tensor("w2.weight_packed", kMxfp4Codes, kU8, {input, width / 2})},
          .scales = {scope.Tensor("w1.weight_scale", kMxfp4Scales, kU8, {width, input / kGroup}),
                     scope.Tensor("w3.weight_scale", kMxfp4Scales, kU8, {width, input / kGroup}),
                     scope.Tensor("w2.weight_scale", kMxfp4Scales, kU8, {input, width / kGroup})}};
}

MoeTensors BindKimiMoe(const Scope& scope, size_t hidden, const MoeConfig& config) {
  MoeTensors moe;
  moe.router = scope.Matrix("gate", config.experts, hidden);
  moe.router_bias =
      scope.Tensor("gate.e_score_correction_bias", kRouterBias, kF32, {config.experts});
  if (config.latent != 0) {
    moe.latent_down = scope.Matrix("routed_expert_down_proj", config.latent, hidden);
    moe.latent_up = scope.Matrix("routed_expert_up_proj", hidden, config.latent);
  }
  if (config.latent_norm) moe.latent_norm = scope.Gain("routed_expert_norm", config.latent);
  if (config.shared_width != 0) {
    moe.shared = BindMlp(scope.In("shared_experts"), hidden, config.shared_width);
  }
  const size_t input = config.latent != 0 ? config.latent : hidden;
  moe.experts.reserve(config.experts);
  for (size_t e = 0; e < config.experts; ++e) {
    moe.experts.push_back(BindExpert(scope.In("experts." + std::to_string(e)), input, config));
  }
  return moe;
}

// All experts lie in two tensors. The first has each one's gate, then its up projection.
std::vector<ExpertTensors> BindStackedExperts(const Scope& scope, size_t hidden,
                                              const MoeConfig& config) {
  const size_t count = config.experts, width = config.expert_width;
  const TensorRef in = scope.Tensor(config.fused ? "experts.gate_up_proj" : "input_linear.weight",
                                    kMatrix, kBf16, {count, 2 * width, hidden});
  const TensorRef out = scope.Tensor(config.fused ? "experts.down_proj" : "output_linear.weight",
                                     kMatrix, kBf16, {count, hidden, width});
  std::vector<ExpertTensors> experts;
  experts.reserve(count);
  for (size_t e = 0; e < count; ++e) {
    experts.push_back({{.gate = in.Part(2 * e, width, hidden),
                        .up = in.Part(2 * e + 1, width, hidden),
                        .down = out.Part(e, hidden, width)}});
  }
  return experts;
}

MoeTensors BindQwenMoe(const Scope& scope, size_t hidden, const MoeConfig& config) {
  MoeTensors moe = {.router = scope.Matrix("gate", config.experts, hidden)};
  if (config.fused) {
    moe.experts = BindStackedExperts(scope, hidden, config);
    return moe;
  }
  for (size_t e = 0; e < config.experts; ++e)
    moe.experts.push_back(
        {BindMlp(scope.In("experts." + std::to_string(e)), hidden, config.expert_width)});
  return moe;
}

MoeTensors BindGraniteMoe(const Scope& scope, size_t hidden, const MoeConfig& config) {
  MoeTensors moe = {.experts = BindStackedExperts(scope, hidden, config)};
  moe.router = scope.Matrix(config.fused ? "router" : "router.layer", config.experts, hidden);
  return moe;
}

MoeTensors BindMoe(const Scope& layer, const ModelConfig& config) {
  if (config.family == Family::kQwen3)
    return BindQwenMoe(layer.In("mlp"), config.hidden, config.moe);
  const auto bind = config.family == Family::kGranite ? BindGraniteMoe : BindKimiMoe;
  return bind(layer.In("block_sparse_moe"), config.hidden, config.moe);
}

LayerTensors BindLayer(const Scope& scope, LayerKind kind, const ModelConfig& config) {
  LayerTensors layer;
  layer.attention_mixer = BindMixer(scope, "self_attention", config);
  layer.attention_norm = scope.Gain("input_layernorm", config.hidden);
  if (kind.kda) {
    layer.kda = BindKda(scope.In("self_attn"), config.hidden, config.kda);
  } else if (config.family != Family::kKimi) {
    layer.gqa = BindGqa(scope.In("self_attn"), config.hidden, config.gqa);
  } else {
    layer.mla = BindMla(scope.In("self_attn"), config.hidden, config.mla);
  }
  layer.mlp_mixer = BindMixer(scope, "mlp", config);
  layer.mlp_norm = scope.Gain("post_attention_layernorm", config.hidden);
  if (kind.moe) {
    layer.moe = BindMoe(scope, config);
  } else {
    layer.dense = BindMlp(scope.In("mlp"), config.hidden, config.dense_width);
  }
  return layer;
}

}  // namespace

ModelTensors BindTensors(const ModelConfig& config, const TensorBinder& bind) {
  const Scope root(bind, config.tensor_prefix);
  const Scope model = root.In("model");
  ModelTensors tensors;
  tensors.embedding =
      model.Tensor("embed_tokens.weight", kEmbedding, kBf16, {config.vocabulary, config.hidden});
  for (size_t l = 0; l < config.layers.size(); ++l) {
    tensors.layers.push_back(BindLayer(model.In("layers").InLayer(l), config.layers[l], config));
  }
  tensors.output_mixer = BindMixer(model, "output_attn", config);
  tensors.output_norm = model.Gain("norm", config.hidden);
  tensors.head = config.tied_embeddings ? tensors.embedding
                                        : root.Matrix("lm_head", config.vocabulary, config.hidden);
  return tensors;
}

}  // namespace sluice
