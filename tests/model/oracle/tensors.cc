#include "model/oracle/tensors.h"

#include <string>

#include "support/named_tensors.h"

namespace sluice::test {
namespace {

LayerTensors FindLayer(NamedTensors& all, const std::string& layer, size_t experts) {
  const auto weight = [&](const std::string& name) { return all(layer + name + ".weight"); };
  const auto attention = [&](const std::string& name) { return weight("self_attn." + name); };
  const auto either = [](const TensorRef& a, const TensorRef& b) { return a ? a : b; };
  const auto mlp = [&](const std::string& name) {
    return MlpTensors{weight(name + ".gate_proj"), weight(name + ".up_proj"),
                      weight(name + ".down_proj")};
  };
  const std::string moe = "block_sparse_moe.";
  LayerTensors t = {
      .attention_mixer = {weight("self_attention_res_norm"), weight("self_attention_res_proj")},
      .mlp_mixer = {weight("mlp_res_norm"), weight("mlp_res_proj")},
      .attention_norm = weight("input_layernorm"),
      .mlp_norm = weight("post_attention_layernorm"),
      .kda = {attention("q_proj"), attention("k_proj"), attention("v_proj"), attention("f_a_proj"),
              attention("f_b_proj"), attention("b_proj"), attention("o_proj"),
              attention("g_a_proj"), either(attention("g_b_proj"), attention("g_proj")),
              attention("q_conv1d"), attention("k_conv1d"), attention("v_conv1d"),
              all(layer + "self_attn.dt_bias"), attention("o_norm"),
              all(layer + "self_attn.A_log")},
      .mla = {attention("q_a_proj"), attention("q_a_layernorm"),
              either(attention("q_b_proj"), attention("q_proj")), attention("kv_a_proj_with_mqa"),
              attention("kv_a_layernorm"), attention("kv_b_proj"), attention("g_proj"),
              attention("o_proj")},
      .dense = mlp("mlp"),
      .moe = {weight(moe + "gate"), all(layer + moe + "gate.e_score_correction_bias"),
              weight(moe + "routed_expert_down_proj"), weight(moe + "routed_expert_norm"),
              weight(moe + "routed_expert_up_proj"), mlp(moe + "shared_experts")}};
  for (size_t e = 0; t.moe.router && e < experts; ++e) {
    const std::string expert = layer + moe + "experts." + std::to_string(e);
    const auto matrices = [&](const char* end) {
      return MlpTensors{all(expert + ".w1." + end), all(expert + ".w3." + end),
                        all(expert + ".w2." + end)};
    };
    t.moe.experts.push_back({matrices(all(expert + ".w1.weight") ? "weight" : "weight_packed"),
                             matrices("weight_scale")});
  }
  return t;
}

}  // namespace

ModelTensors FindTensors(const Checkpoint& checkpoint) {
  NamedTensors all(checkpoint);
  const ModelConfig& config = checkpoint.config;
  ModelTensors tensors = {
      .embedding = all("model.embed_tokens.weight"),
      .output_mixer = {all("model.output_attn_res_norm.weight"),
                       all("model.output_attn_res_proj.weight")},
      .output_norm = all("model.norm.weight"),
      .head = all(config.tied_embeddings ? "model.embed_tokens.weight" : "lm_head.weight")};
  for (size_t l = 0; l < config.layers; ++l)
    tensors.layers.push_back(
        FindLayer(all, "model.layers." + std::to_string(l) + ".", config.moe.experts));
  return tensors;
}

}  // namespace sluice::test
