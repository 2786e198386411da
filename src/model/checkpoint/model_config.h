// What every model's config.json says, whatever its family. All else that a family needs is known
// only to its file in model/families.
#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "backend/backend.h"
#include "base/token.h"
#include "model/checkpoint/config_object.h"
#include "model/checkpoint/tensor_scope.h"

namespace sluice {

struct Architecture;

// This bounds the table of tensors. K3 has 82,432 experts in all.
inline constexpr size_t kMaxExpertsInAll = size_t{1} << 20;

enum class RouterScore : uint8_t { kSigmoid, kSoftmax, kSqrtSoftplus };

// The experts of a model, which are alike in every layer. All sizes are zero for a dense model.
struct MoeConfig {
  size_t experts = 0;
  size_t top_k = 0;
  size_t expert_width = 0;
  size_t latent = 0;  // The width of the rows that experts work on. 0: the hidden state itself.
  RouterScore score = RouterScore::kSigmoid;  // All but a softmax may have a bias for choosing.
  bool renormalize = false;
  float scale = 1;
  GluLimits limits;
};

struct ModelConfig {
  std::string tensor_prefix;  // "language_model." where the text model is nested.
  size_t hidden = 0;
  size_t vocabulary = 0;
  size_t layers = 0;
  size_t max_positions = 0;
  float norm_epsilon = 0;
  bool tied_embeddings = false;  // OpenCheckpoint clears this if a different head is stored.
  bool recurrent = false;        // Some layer has a state from which no token can be taken back.
  bool reads_images = false;     // Its vision tower, if it has one, is the one in model/vision.
  MoeConfig moe;
  std::vector<TokenId> end_tokens;
  // The family's function that describes the layers. It takes the scope of `tensor_prefix`.
  std::function<Architecture(const TensorScope&)> bind;
  // If given, it names the published tensors that `bind` skips, for a stand-in of the real size.
  std::function<void(const TensorScope&)> bind_skipped;
};

// Reads the keys that all families have. `text` is `root`, or the text model's config within it.
ModelConfig ReadCommonConfig(const ConfigObject& root, const ConfigObject& text);

// Adds the end tokens that a generation_config.json names. Throws kCheckpoint.
void ApplyGenerationConfig(std::string_view json, const std::string& source, ModelConfig& config);

}  // namespace sluice
