#include "model/vision/vision_checkpoint.h"

#include "base/error.h"
#include "model/checkpoint/config_object.h"
#include "weights/safetensors/model_folder.h"
#include "weights/safetensors/refusal.h"
#include "weights/safetensors/tensor_catalog.h"

namespace sluice {
namespace {

void RefuseOtherTowers(const ConfigObject& json) {
  for (const auto& [key, supported] : {std::pair("activation_func", "gelu_pytorch_tanh"),
                                       {"merge_type", "sd2_tpool"},
                                       {"mlp_type", "mlp2"},
                                       {"mm_projector_type", "patchmergerv2"},
                                       {"norm_type", "rmsnorm"},
                                       {"pos_emb_interpolation_mode", "bilinear"},
                                       {"pos_emb_type", "divided_fixed"},
                                       {"projector_hidden_act", "gelu"}}) {
    json.RequireText(key, supported);
  }
}

VisionConfig ParseVision(const ConfigObject& root, const ModelConfig& text) {
  const ConfigObject json = root.Object("vision_config");
  RefuseOtherTowers(json);
  const std::vector<size_t> merge = json.Integers("merge_kernel_size", 1, 8);
  if (merge.empty() || merge.front() != merge.back())
    json.Unsupported("merge_kernel_size", "a square");
  const size_t heads = json.Size("vt_num_attention_heads"), width = json.Size("qkv_hidden_size");
  if (width % (4 * heads) != 0)
    json.Invalid("qkv_hidden_size", "each head must have a multiple of 4");
  return {.patches = {.side = json.Integer("patch_size", 1, 64), .merge = merge.front()},
          .placeholder = static_cast<TokenId>(
              root.Integer("media_placeholder_token_id", 0, text.vocabulary - 1)),
          .hidden = json.Size("vt_hidden_size"),
          .layers = json.Integer("vt_num_hidden_layers", 1, 1024),
          .heads = heads,
          .head_dim = width / heads,
          .mlp_width = json.Size("vt_intermediate_size"),
          .table = {json.Size("init_pos_emb_width"), json.Size("init_pos_emb_height")},
          .text_hidden = text.hidden,
          .projector_epsilon = json.Positive("projector_ln_eps")};
}

void ReadPatchLimits(Storage& storage, const std::filesystem::path& folder, PatchRules& rules) {
  const std::unique_ptr<File> file = OpenModelFile(storage, folder / "preprocessor_config.json");
  if (file == nullptr) return;
  const ConfigObject json =
      ConfigObject::Parse(ReadWholeFile(*file, kMaxConfigBytes), file->path().string())
          .Object("media_proc_cfg");
  rules.max_patches = json.SizeOr("in_patch_limit", rules.max_patches);
  rules.max_across = json.SizeOr("patch_limit_on_one_side", rules.max_across);
}

// Claims the tensors whose names have one prefix, and then hands over their shards.
class VisionPart {
 public:
  VisionPart(Storage& storage, const std::filesystem::path& model, std::string prefix,
             bool allow_holes, VisionCheckpoint& whole)
      : prefix_(std::move(prefix)),
        catalog_(storage, ModelFolders(storage, model), prefix_, allow_holes),
        whole_(whole) {}

  TensorRef operator()(std::string_view name, const Shape& shape) {
    TensorRef tensor = catalog_.ClaimBf16(fmt::format("{}{}.weight", prefix_, name), shape);
    tensor.shard += static_cast<uint32_t>(whole_.shards.size());
    return tensor;
  }

  void Finish() {
    if (const std::vector<std::string_view> unknown = catalog_.Unclaimed(); !unknown.empty()) {
      Refuse(
          "{} lists the unknown tensor {}, so Sluice cannot run this vision tower. Send text only.",
          catalog_.source(), Quoted(unknown.front()));
    }
    std::ranges::move(std::move(catalog_).TakeShards(), std::back_inserter(whole_.shards));
  }

 private:
  std::string prefix_;
  TensorCatalog catalog_;
  VisionCheckpoint& whole_;
};

}  // namespace

VisionSupport::VisionSupport(Storage& storage, const std::filesystem::path& folder,
                             std::string_view json, const ModelConfig& text,
                             std::optional<size_t> max_tokens) {
  try {
    const ConfigObject root = ConfigObject::Parse(json, (folder / kConfigFile).string());
    if (!root.Has("vision_config")) return;
    if (!text.reads_images) {
      lack_ = "Sluice does not run this model's vision tower.";
      return;
    }
    VisionConfig config = ParseVision(root, text);
    PatchRules& rules = config.patches;
    ReadPatchLimits(storage, folder, rules);
    if (max_tokens)
      rules.max_patches = std::min(rules.max_patches, *max_tokens * rules.merge * rules.merge);
    config_ = config;
  } catch (const Error& error) {
    lack_ = error.what();
  }
}

const VisionConfig& VisionSupport::config() const {
  if (config_) return *config_;
  Fail(ErrorKind::kInput, "images cannot be read: {} Send text only.", lack_);
}

VisionCheckpoint OpenVision(Storage& storage, const std::filesystem::path& model,
                            const VisionConfig& config, bool allow_holes) {
  VisionCheckpoint vision = {config};
  const size_t hidden = config.hidden, width = config.attention_width(), side = config.patches.side;
  VisionPart tower(storage, model, "vision_tower.", allow_holes, vision);
  vision.patch_embedding = tower("patch_embed.proj", {hidden, 3, side, side});
  vision.position_table =
      tower("patch_embed.pos_emb", {config.table.height, config.table.width, hidden});
  vision.final_norm = tower("encoder.final_layernorm", {hidden});
  for (size_t layer = 0; layer < config.layers; ++layer) {
    const auto claim = [&](std::string_view name, const Shape& shape) {
      return tower(fmt::format("encoder.blocks.{}.{}", layer, name), shape);
    };
    vision.layers.push_back({claim("norm0", {hidden}), claim("wqkv", {3 * width, hidden}),
                             claim("wo", {hidden, width}), claim("norm1", {hidden}),
                             claim("mlp.fc0", {config.mlp_width, hidden}),
                             claim("mlp.fc1", {hidden, config.mlp_width})});
  }
  tower.Finish();

  VisionPart projector(storage, model, "mm_projector.", allow_holes, vision);
  vision.projector_in = projector("proj.0", {config.merged_width(), config.merged_width()});
  vision.projector_out = projector("proj.2", {config.text_hidden, config.merged_width()});
  vision.projector_norm = projector("post_norm", {config.text_hidden});
  projector.Finish();
  return vision;
}

}  // namespace sluice
