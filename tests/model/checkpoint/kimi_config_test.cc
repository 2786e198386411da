#include "model/checkpoint/model_config.h"

#include <gmock/gmock.h>
#include <nlohmann/json.hpp>

#include "model/families/families.h"
#include "model/families/kimi.h"
#include "support/errors.h"
#include "support/files.h"

namespace sluice::test {
namespace {

using Json = nlohmann::json;
using testing::ElementsAre;

// The tiny config after a JSON merge patch to its text_config: null removes a key.
KimiConfig ParsePatched(const std::string& patch) {
  Json json = Json::parse(TinyConfigJson());
  json["text_config"].merge_patch(Json::parse(patch));
  return ReadKimiConfig(ConfigObject::Parse(json.dump(), "dir/config.json"), /*nested=*/true);
}

// K for KDA and M for MLA; lower case if dense.
std::string Pattern(const KimiConfig& config) {
  std::string pattern;
  for (const auto kind : config.kinds) pattern += "mkMK"[kind.kda + 2 * kind.moe];
  return pattern;
}

TEST(ModelConfig, ReadsEveryValue) {
  const KimiConfig config = ParsePatched("{}");
  EXPECT_EQ(config.tensor_prefix, "language_model.");
  EXPECT_EQ(Pattern(config), "kKKMKKKMKMM");
  EXPECT_THAT((std::vector{config.hidden, config.vocabulary, config.dense_width,
                           config.residual_block, config.max_positions}),
              ElementsAre(128, 512, 224, 4, 1048576));
  const KdaConfig& kda = config.kda;
  EXPECT_THAT((std::vector{kda.heads, kda.head_dim, kda.conv_taps}), ElementsAre(3, 64, 4));
  const MlaConfig& mla = config.mla;
  EXPECT_THAT(
      (std::vector{mla.heads, mla.q_rank, mla.kv_rank, mla.nope_dim, mla.rope_dim, mla.value_dim}),
      ElementsAre(4, 96, 64, 64, 32, 32));
  const MoeConfig& moe = config.moe;
  EXPECT_THAT(
      (std::vector{moe.experts, moe.top_k, moe.expert_width, moe.latent, config.shared_width}),
      ElementsAre(32, 4, 64, 96, 128));
  EXPECT_TRUE(kda.full_rank_gate && mla.output_gate && config.latent_norm && moe.renormalize);
  EXPECT_TRUE(config.mxfp4 && !config.tied_embeddings && config.indexer.heads == 0);
  EXPECT_EQ(config.norm_epsilon, 1e-5f);
  EXPECT_EQ(kda.gate_lower_bound, -5.0f);
  EXPECT_EQ(config.moe.limits.gate, 4.0f);
  EXPECT_EQ(config.moe.limits.up, 25.0f);
  EXPECT_THAT(config.end_tokens, ElementsAre(258));
}

TEST(ModelConfig, AbsentKeysSwitchPartsOff) {
  const KimiConfig config = ParsePatched(R"({
      "attn_res_block_size": null, "q_lora_rank": null, "mla_use_output_gate": null,
      "linear_attn_config": {"gate_lower_bound": null, "use_full_rank_gate": null},
      "routed_expert_hidden_size": null, "num_shared_experts": null, "quantization_config": null,
      "activation_situ_beta": null, "activation_situ_linear_beta": null})");
  EXPECT_EQ(config.residual_block + config.mla.q_rank, 0);
  EXPECT_EQ(config.moe.latent + config.shared_width, 0);
  EXPECT_FALSE(config.kda.gate_lower_bound || config.kda.full_rank_gate || config.mla.output_gate);
  EXPECT_FALSE(config.latent_norm || config.mxfp4 || config.moe.limits.up);
  EXPECT_EQ(config.moe.limits.gate, 1.0f);
}

TEST(ModelConfig, SiluIgnoresTheBetas) {
  const GluLimits activation = ParsePatched(R"({"hidden_act": "silu"})").moe.limits;
  EXPECT_FALSE(activation.gate || activation.up);
}

TEST(ModelConfig, PlacesExpertLayers) {
  EXPECT_EQ(Pattern(ParsePatched(R"({"first_k_dense_replace": 0})")), "KKKMKKKMKMM");
  EXPECT_EQ(Pattern(ParsePatched(R"({"first_k_dense_replace": 99})")), "kkkmkkkmkmm");
  EXPECT_EQ(Pattern(ParsePatched(R"({"first_k_dense_replace": 4, "moe_layer_freq": 3})")),
            "kkkmkkKmkMm");
}

TEST(ModelConfig, TakesTheFlatFormAByteOrderMarkAndCrlf) {
  const std::string flat = Json::parse(TinyConfigJson())["text_config"].dump();
  const ModelConfig config = ParseModelConfig("\xEF\xBB\xBF\r\n" + flat + "\r\n", "config.json");
  EXPECT_EQ(config.tensor_prefix, "");
  EXPECT_EQ(config.hidden, 128);
}

TEST(ModelConfig, JoinsTheEndTokensOfBothFiles) {
  ModelConfig config = ParsePatched(R"({"eos_token_id": [9, 258]})");
  ApplyGenerationConfig(R"({"eos_token_id": [300, 9, 512]})", "generation_config.json", config);
  EXPECT_THAT(config.end_tokens, ElementsAre(9, 258, 300));
}

TEST(ModelConfig, RefusesByName) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {R"({"model_type": "llama"})", R"(model_type is "llama")"},
      {R"({"num_expert_group": 8})", "num_expert_group is 8"},
      {R"({"topk_group": 4})", "topk_group is 4"},
      {R"({"mla_use_nope": false})", "rotary"},
      {R"({"num_key_value_heads": 2})", "num_key_value_heads is 2"},
      {R"({"moe_router_activation_func": "softmax"})", R"("softmax")"},
      {R"({"hidden_act": "gelu\u001b[2J"})", R"("gelu?[2J")"},
      {R"({"quantization_config": {"quant_method": "awq"}})", R"(quant_method is "awq")"},
      {R"({"quantization_config": {"format": "pack-quantized"}})", R"("pack-quantized")"},
      {R"({"quantization_config": {"config_groups": {"g": {"weights": {"group_size": 16}}}}})",
       "group_size is 16"},
      {R"({"quantization_config": {"config_groups": {"g": {"input_activations": {}}}}})",
       "input_activations"},
      {R"({"dsa_config": {"dsa_layers": [3, 7, 9, 10]}})", "dsa_layers"},
      {R"({"dsa_config": {"index_rope_dim": 64}})", "index_rope_dim is 64"},
      {R"({"dsa_config": {"index_k_norm_type": "rms"}})", R"(index_k_norm_type is "rms")"},
      {R"({"dsa_config": {"index_topk_freq": 4}})", "index_topk_freq is 4"},
      {R"({"hidden_size": null})", "text_config.hidden_size is missing"},
      {R"({"hidden_size": 0})", "hidden_size is 0"},
      {R"({"hidden_size": -128})", "hidden_size is -128"},
      {R"({"hidden_size": 128.5})", "hidden_size is 128.5"},
      {R"({"hidden_size": "128"})", R"(hidden_size is "128")"},
      {R"({"vocab_size": 18446744073709551615})", "vocab_size"},
      {R"({"num_hidden_layers": 1000000})", "num_hidden_layers is 1000000"},
      {R"({"num_hidden_layers": 12})", "layer 12"},
      {R"({"num_experts": 1000000})", "num_experts is 1000000"},
      {R"({"num_experts_per_token": 33})", "from 1 to 32"},
      {R"({"num_shared_experts": 16000000})", "num_shared_experts"},
      {R"({"v_head_dim": 16000000})", "num_attention_heads"},
      {R"({"moe_layer_freq": 0})", "moe_layer_freq is 0"},
      {R"({"moe_intermediate_size": 48})", "multiple of 32"},
      {R"({"moe_renormalize": 1})", "true or false"},
      {R"({"rms_norm_eps": 0})", "rms_norm_eps is 0"},
      {R"({"activation_situ_beta": 1e99})", "activation_situ_beta"},
      {R"({"eos_token_id": [1, "2"]})", "eos_token_id"},
      {R"({"linear_attn_config": 3})", "must be an object"},
      {R"({"linear_attn_config": {"kda_layers": [0, 1]}})", "entry 0"},
      {R"({"linear_attn_config": {"full_attn_layers": [1, 4, 8, 10, 11]}})", "layer 1 "},
      {R"({"linear_attn_config": {"gate_lower_bound": 5}})", "gate_lower_bound is 5"},
      {R"({"linear_attn_config": {"head_dim": 16000000}})", "num_heads"},
  };
  for (const auto& refused : cases) {
    EXPECT_THAT([&] { ParsePatched(refused.first); },
                FailsWith(ErrorKind::kCheckpoint, "dir/config.json", refused.second))
        << refused.first;
  }
}

TEST(ModelConfig, RefusesWhatIsNoModelConfig) {
  for (const std::string& json : {std::string(), std::string("[]"), TinyConfigJson().substr(0, 999),
                                  std::string(100'000, '[')}) {
    EXPECT_THAT([&] { ParseModelConfig(json, "f"); }, FailsWith(ErrorKind::kCheckpoint, "damaged"));
  }
  EXPECT_THAT([] { ParseModelConfig(R"({"model_type": "mistral"})", "f"); },
              FailsWith(ErrorKind::kCheckpoint, "mistral", "architectures", "kimi_k3"));
}

}  // namespace
}  // namespace sluice::test
