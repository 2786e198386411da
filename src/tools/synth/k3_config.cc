#include "tools/synth/k3_config.h"

#include <utility>

#include <fmt/format.h>
#include <nlohmann/json.hpp>

namespace sluice {
namespace {

using Json = nlohmann::json;

// The values of config.json that do not depend on the K3Extent.
constexpr const char* kFixedValues = R"json({
  "architectures": ["KimiK3ForConditionalGeneration"], "model_type": "kimi_k3",
  "dtype": "bfloat16", "tie_word_embeddings": false,
  "text_config": {
    "architectures": ["KimiLinearForCausalLM"], "model_type": "kimi_linear", "dtype": "bfloat16",
    "hidden_size": 7168, "intermediate_size": 33792, "attn_res_block_size": 12,
    "rms_norm_eps": 1e-05, "max_position_embeddings": 1048576,
    "tie_word_embeddings": false, "num_nextn_predict_layers": 0,
    "hidden_act": "situ", "activation_situ_beta": 4.0, "activation_situ_linear_beta": 25.0,
    "linear_attn_config": {
      "num_heads": 96, "head_dim": 128, "short_conv_kernel_size": 4,
      "gate_lower_bound": -5.0, "use_full_rank_gate": true,
      "kda_layers": [], "full_attn_layers": []
    },
    "num_attention_heads": 96, "num_key_value_heads": 96, "q_lora_rank": 1536, "kv_lora_rank": 512,
    "qk_nope_head_dim": 128, "qk_rope_head_dim": 64, "v_head_dim": 128,
    "mla_use_nope": true, "mla_use_output_gate": true,
    "first_k_dense_replace": 1, "moe_layer_freq": 1, "num_experts_per_token": 16,
    "num_shared_experts": 2, "moe_intermediate_size": 3072, "routed_expert_hidden_size": 3584,
    "latent_moe_use_norm": true, "moe_router_activation_func": "sigmoid", "moe_renormalize": true,
    "routed_scaling_factor": 1.0, "num_expert_group": 1, "topk_group": 1,
    "use_grouped_topk": true, "topk_method": "noaux_tc",
    "quantization_config": {
      "quant_method": "compressed-tensors", "format": "mxfp4-pack-quantized",
      "quantization_status": "compressed",
      "config_groups": {"group_0": {
        "format": "mxfp4-pack-quantized", "targets": ["Linear"],
        "input_activations": null, "output_activations": null,
        "weights": {"type": "float", "num_bits": 4, "strategy": "group", "group_size": 32,
                    "symmetric": true, "dynamic": false, "scale_dtype": "torch.uint8"}
      }}
    }
  },
  "vision_config": {
    "vt_hidden_size": 1024, "vt_intermediate_size": 4096, "vt_num_hidden_layers": 27,
    "vt_num_attention_heads": 12, "qkv_hidden_size": 1536, "patch_size": 14,
    "init_pos_emb_height": 64, "init_pos_emb_width": 64, "merge_kernel_size": [2, 2],
    "mm_hidden_size": 1024, "text_hidden_size": 7168, "projector_ln_eps": 1e-05
  }
})json";

// Special ids keep their distance from the end of the vocabulary.
size_t SpecialId(size_t published, const K3Extent& extent) {
  return extent.vocabulary - (K3Extent{}.vocabulary - published);
}

size_t EndToken(const K3Extent& extent) { return SpecialId(163586, extent); }

PlannedTensor VisionTensor(const std::string& name, Shape shape) {
  return {.name = name + ".weight", .dtype = DType::kBf16, .shape = std::move(shape)};
}

}  // namespace

std::string K3ConfigJson(const K3Extent& extent) {
  Json root = Json::parse(kFixedValues);
  Json& text = root["text_config"];
  text["num_hidden_layers"] = extent.layers;
  text["num_experts"] = extent.experts;
  text["vocab_size"] = extent.vocabulary;
  for (size_t number = 1; number <= extent.layers; ++number) {
    const bool mla = number % 4 == 0 || number == extent.layers;
    text["linear_attn_config"][mla ? "full_attn_layers" : "kda_layers"].push_back(number);
  }
  for (Json* object : {&root, &text}) {
    (*object)["bos_token_id"] = SpecialId(163584, extent);
    (*object)["eos_token_id"] = EndToken(extent);
    (*object)["pad_token_id"] = SpecialId(163839, extent);
  }
  root["media_placeholder_token_id"] = SpecialId(163605, extent);
  return root.dump(2) + "\n";
}

std::string K3GenerationConfigJson(const K3Extent& extent) {
  return fmt::format("{{\n  \"max_length\": 1048576,\n  \"eos_token_id\": {}\n}}\n",
                     EndToken(extent));
}

std::vector<std::vector<PlannedTensor>> K3VisionShards() {
  const Json vision = Json::parse(kFixedValues)["vision_config"];
  const auto size = [&](const char* key) { return vision.at(key).get<uint64_t>(); };
  const uint64_t width = size("vt_hidden_size");
  const uint64_t merged = 4 * width;  // A token merges two by two patches.
  const uint64_t text = size("text_hidden_size");
  const uint64_t qkv = size("qkv_hidden_size");
  const uint64_t mlp = size("vt_intermediate_size");

  std::vector<PlannedTensor> projector = {VisionTensor("mm_projector.proj.0", {merged, merged}),
                                          VisionTensor("mm_projector.proj.2", {text, merged}),
                                          VisionTensor("mm_projector.post_norm", {text})};
  std::vector<PlannedTensor> tower = {
      VisionTensor("vision_tower.patch_embed.proj",
                   {width, 3, size("patch_size"), size("patch_size")}),
      VisionTensor("vision_tower.patch_embed.pos_emb",
                   {size("init_pos_emb_height"), size("init_pos_emb_width"), width}),
      VisionTensor("vision_tower.encoder.final_layernorm", {width})};
  for (uint64_t i = 0; i < size("vt_num_hidden_layers"); ++i) {
    const std::string block = fmt::format("vision_tower.encoder.blocks.{}.", i);
    tower.push_back(VisionTensor(block + "norm0", {width}));
    tower.push_back(VisionTensor(block + "wqkv", {3 * qkv, width}));
    tower.push_back(VisionTensor(block + "wo", {width, qkv}));
    tower.push_back(VisionTensor(block + "norm1", {width}));
    tower.push_back(VisionTensor(block + "mlp.fc0", {mlp, width}));
    tower.push_back(VisionTensor(block + "mlp.fc1", {width, mlp}));
  }
  return {std::move(projector), std::move(tower)};
}

}  // namespace sluice
