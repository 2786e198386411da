// Granite MoE: grouped-query attention and a softmax router, with constant multipliers on the
// embedding, the attention scores, each sublayer's output and the logits.
#include "model/families/conventions.h"

namespace sluice {
namespace {

// The experts are always stacked, under IBM's names or those of transformers 5.
MoeTensors BindGraniteMoe(const TensorScope& scope, const ModelConfig& config) {
  const bool resaved = scope.Has(kStackedGateUp);
  MoeTensors moe;
  moe.experts =
      resaved ? BindStackedExperts(scope, config)
              : BindStackedExperts(scope, config, "input_linear.weight", "output_linear.weight");
  moe.router = scope.Matrix(resaved ? "router" : "router.layer", config.moe.experts, config.hidden);
  return moe;
}

}  // namespace

ModelConfig ReadGraniteMoe(const ConfigObject& root) {
  ModelConfig config = ReadPlainConfig(root);
  GqaConfig gqa = ReadGqa(root, config);
  gqa.scale = root.PositiveOr("attention_multiplier", 1);
  config.moe = ReadSoftmaxMoe(root, config.layers, "intermediate_size");
  config.moe.renormalize = true;
  const float embedding_scale = root.PositiveOr("embedding_multiplier", 1);
  const float output_scale = root.PositiveOr("residual_multiplier", 1);
  const float logit_divisor = root.PositiveOr("logits_scaling", 1);
  config.bind = [=](const TensorScope& scope) {
    Architecture all = BindDecoder(scope, config, [&](const TensorScope& layer, size_t) {
      return Layer{PreNorm(BindNorm(layer, "input_layernorm", config, output_scale)),
                   GqaAttention(gqa, BindGqa(layer.In("self_attn"), config.hidden, gqa)),
                   PreNorm(BindNorm(layer, "post_attention_layernorm", config, output_scale)),
                   BindGraniteMoe(layer.In("block_sparse_moe"), config)};
    });
    all.embedding_scale = embedding_scale;
    all.logit_divisor = logit_divisor;
    return all;
  };
  return config;
}

}  // namespace sluice
