// Grouped-query attention with rotary positions. In the KV cache, a position has each group's value
// and then its key, so that it runs on the same attention operation as MLA.
#pragma once

#include "model/architecture.h"
#include "model/layers/rope.h"
#include "model/layers/run_indexer.h"

namespace sluice {

struct GqaConfig {
  size_t heads = 0;
  size_t groups = 0;  // The KV heads. The query heads of a group share one key and value.
  size_t head_dim = 0;
  float norm_epsilon = 0;
  std::optional<float> scale;  // The factor on the scores. By default 1 / sqrt(head_dim).
  RopeConfig rope;
  size_t unrotated = 0;   // So many channels at the end of a head are not rotated.
  float gain_offset = 0;  // It is added to the stored gains of the norms.
  bool gated = false;     // Each head of `q` is followed by a sigmoid gate for its output.
};

struct GqaTensors {
  WeightRef q, k, v, out;
  TensorRef q_norm, k_norm;   // Empty if the heads are not normed.
  RunIndexerTensors indexer;  // Empty if the attention is dense.
};

SublayerSpec GqaAttention(const GqaConfig& config, const GqaTensors& tensors);

}  // namespace sluice
