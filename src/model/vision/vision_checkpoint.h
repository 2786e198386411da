// The config of a model's vision tower, and where its tensors lie. The config is read whenever the
// model is opened, and the tensors only once an image needs them.
#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "image/preprocessed_image.h"
#include "model/checkpoint/model_config.h"
#include "os/storage.h"
#include "weights/safetensors/tensor_ref.h"

namespace sluice {

struct VisionConfig {
  PatchRules patches;
  TokenId placeholder = 0;  // The token that an image's rows take the place of.
  size_t hidden = 0;
  size_t layers = 0;
  size_t heads = 0;
  size_t head_dim = 0;
  size_t mlp_width = 0;
  ImageSize table;  // The size of the table of position embeddings.
  size_t text_hidden = 0;
  float projector_epsilon = 0;

  size_t attention_width() const { return heads * head_dim; }
  size_t merged_width() const { return patches.merge * patches.merge * hidden; }
};

// Whether a model takes images. A tower that Sluice cannot run does not keep it from reading text.
class VisionSupport {
 public:
  VisionSupport() = default;
  // `json` is the folder's config.json. Images are scaled down to about `max_tokens`, if given.
  VisionSupport(Storage& storage, const std::filesystem::path& folder, std::string_view json,
                const ModelConfig& text, std::optional<size_t> max_tokens);

  bool present() const { return config_.has_value(); }
  // Throws kInput, with the reason, if the model has no tower that Sluice can run.
  const VisionConfig& config() const;

 private:
  std::optional<VisionConfig> config_;
  std::string lack_ = "this model has no vision tower.";
};

struct VisionLayerTensors {
  TensorRef attention_norm, qkv, out, mlp_norm, up, down;
};

// The tower and the projector, opened in place and checked. All tensors are BF16.
struct VisionCheckpoint {
  VisionConfig config;
  TensorRef patch_embedding, position_table, final_norm;
  std::vector<VisionLayerTensors> layers;
  TensorRef projector_in, projector_out, projector_norm;
  std::vector<std::shared_ptr<const File>> shards;
  uint64_t identity = 0;  // A hash of the weights, which CheckedModel gives it.
};

// `model` is as ModelFolders takes it. Throws kCheckpoint or kIo.
VisionCheckpoint OpenVision(Storage& storage, const std::filesystem::path& model,
                            const VisionConfig& config, bool allow_holes);

}  // namespace sluice
