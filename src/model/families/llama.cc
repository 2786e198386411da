// Llama, and the models that keep its architecture, such as SmolLM2: grouped-query attention with
// rotary positions, and a dense SwiGLU MLP.
#include "model/families/conventions.h"

namespace sluice {

ModelConfig ReadLlama(const ConfigObject& root) {
  ModelConfig config = ReadPlainConfig(root);
  const GqaConfig gqa = ReadGqa(root, config);
  const size_t mlp_width = root.Size("intermediate_size");
  config.bind = [=](const TensorScope& scope) {
    return BindDecoder(scope, config, [&](const TensorScope& layer, size_t) {
      return Layer{PreNorm(BindNorm(layer, "input_layernorm", config)),
                   GqaAttention(gqa, BindGqa(layer.In("self_attn"), config.hidden, gqa)),
                   PreNorm(BindNorm(layer, "post_attention_layernorm", config)),
                   DenseMlp(BindMlp(layer.In("mlp"), config.hidden, mlp_width))};
    });
  };
  return config;
}

}  // namespace sluice
