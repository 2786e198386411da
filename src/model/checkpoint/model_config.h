#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "backend/formats/mxfp4.h"
#include "base/token.h"

namespace sluice {

// Kimi Delta Attention: a gated linear recurrence.
struct KdaConfig {
  size_t heads = 0;
  size_t head_dim = 0;
  size_t conv_taps = 0;
  std::optional<float> gate_lower_bound;  // Absent: softplus decay.
  bool full_rank_gate = false;
};

// Multi-head latent attention, with no rotation.
struct MlaConfig {
  size_t heads = 0;
  size_t q_rank = 0;  // 0: the query is one projection.
  size_t kv_rank = 0;
  size_t nope_dim = 0;
  size_t rope_dim = 0;
  size_t value_dim = 0;
  bool output_gate = false;
};

// Rotary positions, and how their slow frequencies are stretched for a longer context.
struct RopeConfig {
  enum class Stretch { kNone, kYarn, kLlama3 };

  double theta = 0;
  double factor = 1;
  size_t original_positions = 0;
  double beta_fast = 0, beta_slow = 0;  // Turns within those: more are left, fewer fully stretched.
  double mscale = 0, mscale_all_dim = 0;
  Stretch stretch = Stretch::kYarn;
};

// Grouped-query attention.
struct GqaConfig {
  size_t heads = 0;
  size_t groups = 0;  // Each has one key and one value.
  size_t head_dim = 0;
  bool head_norms = false;
  std::optional<float> scale;  // Of the scores, if it is not the usual.
  RopeConfig rope;
};

struct MoeConfig {
  size_t experts = 0;
  size_t top_k = 0;
  size_t expert_width = 0;
  size_t latent = 0;        // 0: the experts work on the hidden state itself.
  size_t shared_width = 0;  // Of all shared experts together; 0 if there are none.
  bool latent_norm = false;
  bool softmax = false;  // Otherwise the scores are sigmoids, with a bias for choosing.
  bool renormalize = false;
  float scale = 1;
  bool mxfp4 = false;  // Otherwise the experts are BF16.
  // Whether a layer's experts lie in the two tensors gate_up_proj and down_proj, as transformers 5
  // holds them. config.json does not say, so OpenCheckpoint sets this from the tensors' names.
  bool fused = false;
};

// SiTU caps both branches of an MLP with tanh; with neither cap it is SiLU.
struct ActivationConfig {
  std::optional<float> gate_cap;
  std::optional<float> up_cap;
};

struct LayerKind {
  bool kda = false;  // Otherwise MLA for Kimi, and GQA for the others.
  bool moe = false;  // Otherwise a dense MLP.
};

enum class Family { kKimi, kLlama, kQwen3, kGranite };

// A checkpoint's text model, from its config.json. Where no layer uses `kda`, `mla`, `gqa`, `moe`
// or `dense_width`, its sizes are zero.
struct ModelConfig {
  Family family = Family::kKimi;
  std::string tensor_prefix;  // "language_model." where the text model is nested.
  size_t hidden = 0;
  size_t vocabulary = 0;
  size_t dense_width = 0;
  size_t residual_block = 0;  // Layers per block of attention residuals; 0: ordinary residuals.
  size_t max_positions = 0;
  float norm_epsilon = 0;
  float embedding_scale = 1, residual_scale = 1, logit_divisor = 1;
  bool tied_embeddings = false;   // OpenCheckpoint clears this if a different head is stored.
  bool sparse_attention = false;  // K3.1's indexer is announced.
  // The indexer picks this many positions for each query, so up to here attention is dense.
  size_t indexer_positions = 2048;
  std::vector<LayerKind> layers;
  KdaConfig kda;
  MlaConfig mla;
  GqaConfig gqa;
  MoeConfig moe;
  ActivationConfig activation;
  std::vector<TokenId> end_tokens;
};

// `source` names the file in errors. Throws kCheckpoint for what is malformed or not supported.
ModelConfig ParseModelConfig(std::string_view json, const std::string& source);

// Adds the end tokens that a generation_config.json names. Throws kCheckpoint.
void ApplyGenerationConfig(std::string_view json, const std::string& source, ModelConfig& config);

}  // namespace sluice
