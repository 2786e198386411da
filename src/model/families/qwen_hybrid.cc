#include "model/families/qwen_hybrid.h"

#include <algorithm>
#include <string>

#include "model/families/fp8_matrices.h"

namespace sluice {
namespace {

std::vector<bool> ReadLinearLayers(const ConfigObject& text, size_t layers) {
  std::vector<bool> linear(layers);
  const size_t period = text.SizeOr("full_attention_interval", 4);
  for (size_t l = 0; l < layers; ++l) linear[l] = (l + 1) % period != 0;
  if (!text.Has("layer_types")) return linear;
  const std::vector<std::string> types = text.Texts("layer_types");
  if (types.size() != layers) text.Invalid("layer_types", "it must have an entry for each layer");
  for (size_t l = 0; l < layers; ++l) {
    linear[l] = types[l] == "linear_attention";
    const bool indexed = types[l] == "indexed_attention" && text.Has("indexer_budget");
    if (!linear[l] && !indexed && types[l] != "full_attention")
      text.Unsupported("layer_types", R"(a list of "linear_attention" and "full_attention")");
  }
  return linear;
}

DeltaNetConfig ReadDeltaNet(const ConfigObject& text, float norm_epsilon) {
  const DeltaNetConfig net = {.key_heads = text.Size("linear_num_key_heads"),
                              .value_heads = text.Size("linear_num_value_heads"),
                              .key_dim = text.Size("linear_key_head_dim"),
                              .value_dim = text.Size("linear_value_head_dim"),
                              .conv_taps = text.Size("linear_conv_kernel_dim"),
                              .norm_epsilon = norm_epsilon};
  if (net.value_heads % net.key_heads != 0)
    text.Invalid("linear_num_key_heads", "it must divide the value heads");
  text.CheckProduct("linear_num_value_heads",
                    4 * net.value_heads * std::max(net.key_dim, net.value_dim));
  return net;
}

}  // namespace

ConfigObject QwenTextConfig(const ConfigObject& root) {
  return root.Has("text_config") ? root.Object("text_config") : root;
}

QwenHybridConfig ReadQwenHybrid(const ConfigObject& root, double rotated_part) {
  const ConfigObject text = QwenTextConfig(root);
  QwenHybridConfig config = {ReadCommonConfig(root, text), root.Has("text_config")};
  text.RequireText("hidden_act", "silu");
  text.RequireFlag("attention_bias", false);
  text.RequireFlag("attn_output_gate", true);
  config.linear = ReadLinearLayers(text, config.layers);
  config.recurrent = true;
  config.delta_net = ReadDeltaNet(text, config.norm_epsilon);
  config.gqa = ReadGqa(text, config, rotated_part);
  config.gqa.gain_offset = kQwenGainOffset;
  config.gqa.gated = true;
  config.moe = ReadSoftmaxMoe(text, config.layers, "moe_intermediate_size");
  config.shared_width = text.Size("shared_expert_intermediate_size");
  config.fp8 =
      ReadFp8(text.Has("quantization_config") ? text : root, "weight_scale_inv", DType::kBf16);
  return config;
}

Architecture BindQwenHybrid(const TensorScope& root, const QwenHybridConfig& config,
                            const std::function<Layer(const TensorScope&, size_t)>& bind_layer,
                            const std::function<ResidualSpec(const TensorScope&)>& head_residual) {
  const bool nested = root.Has("model.language_model.embed_tokens.weight", config.nested);
  Architecture all = BindDecoder(root.With(config.fp8), config, bind_layer, head_residual,
                                 nested ? "model.language_model" : "model");
  root.source().skip("model.visual.");
  root.source().skip("mtp.");
  return all;
}

SublayerSpec BindQwenDeltaNet(const TensorScope& layer, const QwenHybridConfig& config) {
  using enum TensorRole;
  const TensorScope scope = layer.In("linear_attn");
  const DeltaNetConfig& net = config.delta_net;
  const size_t hidden = config.hidden, values = net.value_heads * net.value_dim;
  return DeltaNetAttention(
      net, {.qkv = scope.Matrix("in_proj_qkv", net.qkv_width(), hidden),
            .gate = scope.Matrix("in_proj_z", values, hidden),
            .beta = scope.PlainMatrix("in_proj_b", net.value_heads, hidden),
            .decay = scope.PlainMatrix("in_proj_a", net.value_heads, hidden),
            .out = scope.Matrix("out_proj", hidden, values),
            .conv = scope.Tensor("conv1d.weight", kConvolution, DType::kBf16,
                                 {net.qkv_width(), 1, net.conv_taps}),
            .dt_bias = scope.Tensor("dt_bias", kDecayBias, DType::kBf16, {net.value_heads}),
            .a_log = scope.Tensor("A_log", kDecayRate, DType::kBf16, {net.value_heads}),
            // This gain alone is stored as it is.
            .out_norm = scope.Gain("norm", net.value_dim)});
}

GqaTensors BindQwenGqa(const TensorScope& layer, const QwenHybridConfig& config) {
  const TensorScope scope = layer.In("self_attn");
  GqaTensors tensors = BindGqa(scope, config.hidden, config.gqa);
  tensors.q_norm = scope.Gain("q_norm", config.gqa.head_dim, TensorRole::kGainLessOne);
  tensors.k_norm = scope.Gain("k_norm", config.gqa.head_dim, TensorRole::kGainLessOne);
  return tensors;
}

MoeTensors BindQwenMoe(const TensorScope& layer, const QwenHybridConfig& config) {
  const TensorScope scope = layer.In("mlp");
  return {.router = scope.PlainMatrix("gate", config.moe.experts, config.hidden),
          .shared = BindMlp(scope.In("shared_expert"), config.hidden, config.shared_width),
          .shared_gate = scope.PlainMatrix("shared_expert_gate", 1, config.hidden),
          .experts = BindExperts(scope, config, /*published_stacked=*/!config.fp8)};
}

void BindQwenTower(const TensorScope& root, const ConfigObject& config) {
  if (!config.Has("vision_config")) return;
  const ConfigObject vision = config.Object("vision_config");
  const TensorScope tower = root.In("model.visual");
  const auto with_bias = [&](const std::string& name, std::initializer_list<uint64_t> shape) {
    tower.Tensor(name + ".weight", TensorRole::kMatrix, DType::kBf16, shape);
    tower.Tensor(name + ".bias", TensorRole::kBias, DType::kBf16, {*shape.begin()});
  };
  const size_t width = vision.Size("hidden_size"), mlp = vision.Size("intermediate_size");
  const size_t side = vision.Integer("patch_size", 1, 256),
               merge = vision.Integer("spatial_merge_size", 1, 16);
  with_bias("patch_embed.proj", {width, vision.Integer("in_channels", 1, 16),
                                 vision.Integer("temporal_patch_size", 1, 16), side, side});
  tower.Matrix("pos_embed", vision.Size("num_position_embeddings"), width);
  for (size_t b = 0; b < vision.Integer("depth", 0, 4096); ++b) {
    const std::string block = "blocks." + std::to_string(b);
    with_bias(block + ".norm1", {width});
    with_bias(block + ".attn.qkv", {3 * width, width});
    with_bias(block + ".attn.proj", {width, width});
    with_bias(block + ".norm2", {width});
    with_bias(block + ".mlp.linear_fc1", {mlp, width});
    with_bias(block + ".mlp.linear_fc2", {width, mlp});
  }
  const size_t merged = merge * merge * width;
  with_bias("merger.norm", {width});
  with_bias("merger.linear_fc1", {merged, merged});
  with_bias("merger.linear_fc2", {vision.Size("out_hidden_size"), merged});
}

}  // namespace sluice
