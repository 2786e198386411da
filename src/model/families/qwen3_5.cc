// Qwen3.5 and Qwen3.6 with experts: the layers of qwen_hybrid.h around an ordinary residual stream.
#include "model/families/qwen_hybrid.h"

namespace sluice {
namespace {

ResidualSpec BindQwenNorm(const TensorScope& scope, const char* name, const ModelConfig& config) {
  return PreNorm({.gain = scope.Gain(name, config.hidden, TensorRole::kGainLessOne),
                  .epsilon = config.norm_epsilon,
                  .gain_offset = kQwenGainOffset});
}

Layer BindQwen35Layer(const TensorScope& layer, const QwenHybridConfig& config, bool linear) {
  return {BindQwenNorm(layer, "input_layernorm", config),
          linear ? BindQwenDeltaNet(layer, config)
                 : GqaAttention(config.gqa, BindQwenGqa(layer, config)),
          BindQwenNorm(layer, "post_attention_layernorm", config), BindQwenMoe(layer, config)};
}

void BindQwen35Drafter(const TensorScope& mtp, const QwenHybridConfig& config, size_t layers) {
  if (layers == 0) return;
  for (size_t l = 0; l < layers; ++l)
    BindQwen35Layer(mtp.In("layers").InLayer(l), config, /*linear=*/false);
  mtp.PlainMatrix("fc", config.hidden, 2 * config.hidden);
  for (const char* norm : {"norm", "pre_fc_norm_embedding", "pre_fc_norm_hidden"})
    mtp.Gain(norm, config.hidden);
}

}  // namespace

ModelConfig ReadQwen35Moe(const ConfigObject& root) {
  QwenHybridConfig config = ReadQwenHybrid(root, /*rotated_part=*/0.25);
  const ConfigObject text = QwenTextConfig(root);
  text.RequireFlag("norm_topk_prob", true);
  config.moe.renormalize = true;
  if (text.Has("output_gate_type") && text.Text("output_gate_type") != "swish")
    text.RequireText("output_gate_type", "silu");
  ModelConfig model = config;
  model.bind = [config](const TensorScope& scope) {
    return BindQwenHybrid(
        scope, config,
        [&](const TensorScope& layer, size_t l) {
          return BindQwen35Layer(layer, config, config.linear[l]);
        },
        [&](const TensorScope& body) { return BindQwenNorm(body, "norm", config); });
  };
  model.bind_skipped = [=](const TensorScope& scope) {
    BindQwenTower(scope, root);
    BindQwen35Drafter(scope.With(config.fp8).In("mtp"), config,
                      text.CountOrZero("mtp_num_hidden_layers"));
  };
  return model;
}

}  // namespace sluice
