#include "model/oracle/variants.h"

namespace sluice::test {
namespace {

constexpr const char* kMxfp4 = R"("quantization_config":
    {"quant_method": "compressed-tensors", "format": "mxfp4-pack-quantized"},)";

std::string Flat(const std::string& keys) {
  return R"({"model_type": "kimi_linear", )" + keys + "}";
}

std::string Nested(const std::string& keys) {
  return R"({"model_type": "kimi_k3", "text_config": )" + Flat(keys) + "}";
}

// All of K3's parts, with none of its sizes or constants.
constexpr const char* kOddK3 = R"(
    "hidden_size": 75, "vocab_size": 211, "num_hidden_layers": 7, "intermediate_size": 53,
    "attn_res_block_size": 3, "rms_norm_eps": 0.003, "eos_token_id": 7,
    "hidden_act": "situ", "activation_situ_beta": 1.5, "activation_situ_linear_beta": 2.5,
    "linear_attn_config": {"kda_layers": [1, 2, 4, 5], "full_attn_layers": [3, 6, 7],
      "num_heads": 3, "head_dim": 19, "short_conv_kernel_size": 5,
      "gate_lower_bound": -2.5, "use_full_rank_gate": true},
    "num_attention_heads": 5, "q_lora_rank": 37, "kv_lora_rank": 21, "qk_nope_head_dim": 13,
    "qk_rope_head_dim": 6, "v_head_dim": 11, "mla_use_nope": true, "mla_use_output_gate": true,
    "first_k_dense_replace": 2, "num_experts": 13, "num_experts_per_token": 3,
    "moe_intermediate_size": 96, "routed_expert_hidden_size": 32, "latent_moe_use_norm": true,
    "num_shared_experts": 3, "moe_renormalize": true, "routed_scaling_factor": 1.7)";

// Every optional part is absent, as in Kimi-Linear-48B.
constexpr const char* kKimiLinear = R"(
    "hidden_size": 50, "vocab_size": 131, "num_hidden_layers": 5, "intermediate_size": 70,
    "rms_norm_eps": 1e-5, "eos_token_id": [5, 9], "hidden_act": "silu", "head_dim": 72,
    "linear_attn_config": {"kda_layers": [1, 2, 3], "full_attn_layers": [4, 5],
      "num_heads": 5, "head_dim": 10, "short_conv_kernel_size": 4},
    "num_attention_heads": 3, "q_lora_rank": null, "kv_lora_rank": 34, "qk_nope_head_dim": 18,
    "qk_rope_head_dim": 7, "v_head_dim": 23, "mla_use_nope": true,
    "first_k_dense_replace": 1, "num_experts": 11, "num_experts_per_token": 4,
    "moe_intermediate_size": 27, "num_shared_experts": 1, "routed_scaling_factor": 2.446)";

// Also: blocks of one layer, experts in layer 0, top-1, no latent, no shared experts, no betas.
constexpr const char* kAllMla = R"(
    "hidden_size": 96, "vocab_size": 101, "num_hidden_layers": 3, "attn_res_block_size": 1,
    "rms_norm_eps": 1e-6, "hidden_act": "situ", "tie_word_embeddings": true,
    "linear_attn_config": {"kda_layers": [], "full_attn_layers": [1, 2, 3]},
    "num_attention_heads": 7, "q_lora_rank": 9, "kv_lora_rank": 67, "qk_nope_head_dim": 5,
    "qk_rope_head_dim": 1, "v_head_dim": 33, "mla_use_nope": true, "mla_use_output_gate": false,
    "first_k_dense_replace": 0, "num_experts": 5, "num_experts_per_token": 1,
    "moe_intermediate_size": 32, "num_shared_experts": null, "routed_scaling_factor": 0.6)";

// Also: a block longer than the model, one tap, experts in every other layer, no latent norm, and
// routing weights that are not renormalised.
constexpr const char* kAllKda = R"(
    "hidden_size": 41, "vocab_size": 257, "num_hidden_layers": 5, "intermediate_size": 129,
    "attn_res_block_size": 12, "rms_norm_eps": 0.05,
    "hidden_act": "situ", "activation_situ_beta": 0.75,
    "linear_attn_config": {"kda_layers": [1, 2, 3, 4, 5], "full_attn_layers": [],
      "num_heads": 7, "head_dim": 5, "short_conv_kernel_size": 1, "gate_lower_bound": -9.0},
    "first_k_dense_replace": 1, "moe_layer_freq": 2, "num_experts": 21, "num_experts_per_token": 5,
    "moe_intermediate_size": 64, "routed_expert_hidden_size": 160, "latent_moe_use_norm": false,
    "num_shared_experts": 1, "moe_renormalize": false)";

// BF16 experts in a latent of odd width, all of them chosen. Also: MLA first, and two taps.
constexpr const char* kEveryExpert = R"(
    "hidden_size": 33, "vocab_size": 107, "num_hidden_layers": 4, "intermediate_size": 17,
    "attn_res_block_size": 2, "rms_norm_eps": 1e-4,
    "hidden_act": "situ", "activation_situ_linear_beta": 1.25,
    "linear_attn_config": {"kda_layers": [2, 4], "full_attn_layers": [1, 3],
      "num_heads": 1, "head_dim": 70, "short_conv_kernel_size": 2, "use_full_rank_gate": true},
    "num_attention_heads": 1, "kv_lora_rank": 7, "qk_nope_head_dim": 35,
    "qk_rope_head_dim": 17, "v_head_dim": 3, "mla_use_nope": true, "mla_use_output_gate": true,
    "first_k_dense_replace": 1, "num_experts": 3, "num_experts_per_token": 3,
    "moe_intermediate_size": 15, "routed_expert_hidden_size": 23, "latent_moe_use_norm": true,
    "num_shared_experts": 0)";

// No experts at all, and rows long enough to span several of a kernel's panels.
constexpr const char* kWideDense = R"(
    "hidden_size": 1043, "vocab_size": 103, "num_hidden_layers": 2, "intermediate_size": 77,
    "rms_norm_eps": 1e-5, "hidden_act": "silu", "tie_word_embeddings": true,
    "linear_attn_config": {"kda_layers": [1], "full_attn_layers": [2],
      "num_heads": 1, "head_dim": 131, "short_conv_kernel_size": 3, "gate_lower_bound": -0.5},
    "num_attention_heads": 3, "q_lora_rank": 45, "kv_lora_rank": 150, "qk_nope_head_dim": 9,
    "qk_rope_head_dim": 4, "v_head_dim": 6, "mla_use_nope": true)";

}  // namespace

std::vector<Variant> ConfigVariants() {
  const std::string mxfp4 = kMxfp4;
  return {{"OddK3", Nested(mxfp4 + kOddK3)},     {"KimiLinear", Flat(kKimiLinear)},
          {"AllMla", Nested(mxfp4 + kAllMla)},   {"AllKda", Nested(mxfp4 + kAllKda)},
          {"EveryExpert", Nested(kEveryExpert)}, {"WideDense", Flat(kWideDense)}};
}

}  // namespace sluice::test
