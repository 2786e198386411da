// Multi-head latent attention without rotary positions. It is computed in its absorbed form: the KV
// cache holds one latent row for each position, and keys and values are never expanded.
#pragma once

#include "model/architecture.h"
#include "model/layers/latent_heads.h"
#include "model/layers/position_indexer.h"

namespace sluice {

struct MlaTensors {
  WeightRef q_a;     // Empty unless the query has two factors.
  TensorRef q_norm;  // The norm between those two factors.
  WeightRef q;       // The query's only or second factor.
  WeightRef kv_a, kv_b, gate, out;
  TensorRef kv_norm;
  PositionIndexerTensors indexer;  // Empty if the attention is dense. It needs `q_a`.
};

SublayerSpec MlaAttention(const MlaConfig& config, const MlaTensors& tensors);

}  // namespace sluice
