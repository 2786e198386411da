// Qwen3, dense or with experts: grouped-query attention whose query and key heads are normed, and
// a softmax router with no shared expert.
#include <algorithm>
#include <vector>

#include "model/families/conventions.h"

namespace sluice {
namespace {

SublayerSpec NormedGqa(const TensorScope& scope, size_t hidden, const GqaConfig& gqa) {
  GqaTensors tensors = BindGqa(scope, hidden, gqa);
  tensors.q_norm = scope.Gain("q_norm", gqa.head_dim);
  tensors.k_norm = scope.Gain("k_norm", gqa.head_dim);
  return GqaAttention(gqa, tensors);
}

MoeTensors BindQwen3Moe(const TensorScope& scope, const ModelConfig& config) {
  MoeTensors moe = {scope.Matrix("gate", config.moe.experts, config.hidden)};
  moe.experts = BindExperts(scope, config);
  return moe;
}

// `sparse` says for each layer whether it has experts.
ModelConfig WithQwen3Layers(const ConfigObject& root, ModelConfig config,
                            const std::vector<bool>& sparse) {
  const GqaConfig gqa = ReadGqa(root, config);
  const size_t mlp_width =
      std::count(sparse.begin(), sparse.end(), false) > 0 ? root.Size("intermediate_size") : 0;
  config.bind = [=](const TensorScope& scope) {
    return BindDecoder(scope, config, [&](const TensorScope& layer, size_t l) {
      return Layer{PreNorm(BindNorm(layer, "input_layernorm", config)),
                   NormedGqa(layer.In("self_attn"), config.hidden, gqa),
                   PreNorm(BindNorm(layer, "post_attention_layernorm", config)),
                   sparse[l] ? FeedForwardSpec(BindQwen3Moe(layer.In("mlp"), config))
                             : DenseMlp(BindMlp(layer.In("mlp"), config.hidden, mlp_width))};
    });
  };
  return config;
}

}  // namespace

ModelConfig ReadQwen3(const ConfigObject& root) {
  const ModelConfig config = ReadPlainConfig(root);
  return WithQwen3Layers(root, config, std::vector(config.layers, false));
}

ModelConfig ReadQwen3Moe(const ConfigObject& root) {
  ModelConfig config = ReadPlainConfig(root);
  std::vector<bool> sparse(config.layers);
  const size_t period = root.SizeOr("decoder_sparse_step", 1);
  for (size_t l = 0; l < config.layers; ++l) sparse[l] = (l + 1) % period == 0;
  for (const size_t l : root.Integers("mlp_only_layers", 0, config.layers - 1)) sparse[l] = false;
  if (std::count(sparse.begin(), sparse.end(), true) > 0) {
    config.moe = ReadSoftmaxMoe(root, config.layers, "moe_intermediate_size");
    config.moe.renormalize = root.Flag("norm_topk_prob", false);
  }
  return WithQwen3Layers(root, config, sparse);
}

}  // namespace sluice
