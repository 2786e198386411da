#include "model/dspark/dspark_checkpoint.h"

#include <algorithm>
#include <functional>
#include <string>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/hash.h"
#include "model/checkpoint/config_object.h"
#include "weights/safetensors/model_folder.h"
#include "weights/safetensors/refusal.h"
#include "weights/safetensors/tensor_catalog.h"

namespace sluice {
namespace {

// The kernels take columns in groups of this many.
constexpr size_t kDrafterColumnUnit = 32;
constexpr size_t kMaxDrafterLayers = 64;

void RequireTargets(const ConfigObject& json, const char* key, size_t value) {
  if (json.Size(key) == value) return;
  json.Invalid(key, fmt::format("the model has {}, so this drafter is another model's", value));
}

size_t ColumnCount(const ConfigObject& json, const char* key) {
  if (json.Size(key) % kDrafterColumnUnit != 0) json.Unsupported(key, "multiples of 32");
  return json.Size(key);
}

// Other kinds of drafter are also called DSpark, and Sluice does not run those.
void RefuseOtherDrafters(const ConfigObject& json) {
  if (json.Text("model_type") != "k3_dspark") json.Unsupported("model_type", "k3_dspark");
  if (json.Text("markov_head_type") != "vanilla") json.Unsupported("markov_head_type", "vanilla");
  for (const char* key : {"fc_norm", "mla_use_nope", "mla_use_output_gate"}) {
    if (json.Flag(key, false)) json.Unsupported(key, "false");
  }
  for (const char* key : {"enable_confidence_head", "confidence_head_with_markov"}) {
    if (!json.Flag(key, false)) json.Unsupported(key, "true");
  }
  if (json.Has("dflash_config") && json.Object("dflash_config").Flag("causal", false)) {
    json.Object("dflash_config").Unsupported("causal", "false");
  }
}

RopeConfig ParseYarn(const ConfigObject& json) {
  if (json.Text("rope_type") != "yarn") json.Unsupported("rope_type", "yarn");
  if (json.Positive("rope_theta") <= 1) json.Invalid("rope_theta", "it must be above 1");
  return {json.Positive("rope_theta"),
          json.Positive("factor"),
          json.Size("original_max_position_embeddings"),
          json.Positive("beta_fast"),
          json.Positive("beta_slow"),
          json.Positive("mscale"),
          json.Positive("mscale_all_dim")};
}

DsparkConfig ParseDspark(const ConfigObject& json, const ModelConfig& target) {
  RefuseOtherDrafters(json);
  RequireTargets(json, "hidden_size", target.hidden);
  RequireTargets(json, "target_hidden_size", target.hidden);
  RequireTargets(json, "target_num_hidden_layers", target.layers);
  RequireTargets(json, "vocab_size", target.vocabulary);
  RequireTargets(json, "draft_vocab_size", target.vocabulary);
  DsparkConfig config = {
      .hidden = target.hidden,
      .mlp_width = ColumnCount(json, "intermediate_size"),
      .markov_rank = ColumnCount(json, "markov_rank"),
      .norm_epsilon = json.Positive("rms_norm_eps"),
      .mask_token = static_cast<TokenId>(json.Integer("mask_token_id", 0, target.vocabulary - 1)),
      .mla = {.heads = json.Size("num_attention_heads"),
              .q_rank = ColumnCount(json, "q_lora_rank"),
              .kv_rank = ColumnCount(json, "kv_lora_rank"),
              .nope_dim = ColumnCount(json, "qk_nope_head_dim"),
              .rope_dim = ColumnCount(json, "qk_rope_head_dim"),
              .value_dim = ColumnCount(json, "v_head_dim")},
      .yarn = ParseYarn(json.Object("rope_parameters")),
      .taps = json.Integers("target_layer_ids", 0, target.layers - 1)};
  if (config.taps.empty() ||
      std::ranges::adjacent_find(config.taps, std::greater_equal()) != config.taps.end()) {
    json.Invalid("target_layer_ids", "it must list layers in ascending order");
  }
  return config;
}

DsparkLayerTensors ClaimLayer(TensorCatalog& catalog, const DsparkConfig& config, size_t layer) {
  const auto claim = [&](std::string_view name, const Shape& shape) {
    return catalog.ClaimBf16(fmt::format("layers.{}.{}.weight", layer, name), shape);
  };
  const MlaConfig& a = config.mla;
  const size_t hidden = config.hidden;
  return {claim("input_layernorm", {hidden}),
          claim("self_attn.q_a_proj", {a.q_rank, hidden}),
          claim("self_attn.q_a_layernorm", {a.q_rank}),
          claim("self_attn.q_b_proj", {a.heads * (a.nope_dim + a.rope_dim), a.q_rank}),
          claim("self_attn.kv_a_proj_with_mqa", {a.kv_rank + a.rope_dim, hidden}),
          claim("self_attn.kv_a_layernorm", {a.kv_rank}),
          claim("self_attn.kv_b_proj", {a.heads * (a.nope_dim + a.value_dim), a.kv_rank}),
          claim("self_attn.o_proj", {hidden, a.heads * a.value_dim}),
          claim("post_attention_layernorm", {hidden}),
          claim("mlp.gate_proj", {config.mlp_width, hidden}),
          claim("mlp.up_proj", {config.mlp_width, hidden}),
          claim("mlp.down_proj", {hidden, config.mlp_width})};
}

}  // namespace

bool IsDspark(Storage& storage, const std::filesystem::path& folder) {
  const std::unique_ptr<File> file = OpenModelFile(storage, folder / kConfigFile);
  if (file == nullptr) return true;
  const ConfigObject json =
      ConfigObject::Parse(ReadWholeFile(*file, kMaxConfigBytes), file->path().string());
  return json.Has("markov_head_type") || json.Text("model_type").ends_with("dspark");
}

DsparkCheckpoint OpenDspark(Storage& storage, const std::filesystem::path& folder,
                            const ModelConfig& target, const CheckpointOptions& options) {
  const std::unique_ptr<File> file = OpenModelFile(storage, folder / kConfigFile);
  if (file == nullptr) {
    Refuse(
        "{} has no config.json. --draft takes auto, off, copy, or the folder of a DSpark or a "
        "small model.",
        folder.string());
  }
  const std::string text = ReadWholeFile(*file, kMaxConfigBytes);
  const ConfigObject json = ConfigObject::Parse(text, file->path().string());
  DsparkCheckpoint drafter = {.config = ParseDspark(json, target)};
  const DsparkConfig& config = drafter.config;
  const size_t hidden = config.hidden, rank = config.markov_rank;

  TensorCatalog catalog(storage, {&folder, 1}, "", options.allow_holes);
  drafter.context = catalog.ClaimBf16("context_proj.weight", {hidden, config.taps.size() * hidden});
  drafter.context_norm = catalog.ClaimBf16("context_norm.weight", {hidden});
  drafter.final_norm = catalog.ClaimBf16("final_norm.weight", {hidden});
  drafter.markov_in = catalog.ClaimBf16("markov_head.markov_w1.weight", {target.vocabulary, rank});
  drafter.markov_out = catalog.ClaimBf16("markov_head.markov_w2.weight", {target.vocabulary, rank});
  drafter.confidence = catalog.ClaimBf16("confidence_head.proj.weight", {1, hidden + rank});
  drafter.confidence_bias = catalog.ClaimBf16("confidence_head.proj.bias", {1});
  while (drafter.layers.size() < json.Integer("num_hidden_layers", 1, kMaxDrafterLayers)) {
    drafter.layers.push_back(ClaimLayer(catalog, config, drafter.layers.size()));
  }
  catalog.Claim("embed_tokens.weight");
  if (const std::vector<std::string_view> unknown = catalog.Unclaimed(); !unknown.empty()) {
    Refuse("{} lists the unknown tensor {}, so it is a kind of drafter that Sluice does not run.",
           catalog.source(), Quoted(unknown.front()));
  }
  std::ranges::move(std::move(catalog).TakeShards(), std::back_inserter(drafter.shards));
  drafter.config_checksum = TextChecksum(text);
  return drafter;
}

}  // namespace sluice
