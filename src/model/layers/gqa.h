// Grouped-query attention with rotary positions. In the KV cache, a position has each group's value
// and then its key, so that it runs on the same attention operation as MLA.
#pragma once

#include "model/architecture.h"
#include "model/layers/rope.h"

namespace sluice {

struct GqaConfig {
  size_t heads = 0;
  size_t groups = 0;  // The KV heads. The query heads of a group share one key and value.
  size_t head_dim = 0;
  float norm_epsilon = 0;
  std::optional<float> scale;  // The factor on the scores. By default 1 / sqrt(head_dim).
  RopeConfig rope;
};

struct GqaTensors {
  WeightRef q, k, v, out;
  TensorRef q_norm, k_norm;  // Empty if the heads are not normed.
};

SublayerSpec GqaAttention(const GqaConfig& config, const GqaTensors& tensors);

}  // namespace sluice
