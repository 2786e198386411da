// Attention to a sliding window and to a compressed past. All heads share one vector for each
// position, which is both key and value; so the output is rotated back by its query's position. A
// layer may lack the compressed past, or have an indexer that chooses among its entries.
#pragma once

#include "model/architecture.h"
#include "model/layers/compressor.h"
#include "model/layers/indexer.h"

namespace sluice {

struct CompressedAttentionConfig {
  size_t heads = 0;
  size_t head_dim = 0;
  size_t rope_dim = 0;
  size_t window = 0;
  size_t output_groups = 0;  // The first output projection takes each group of heads by itself.
  float norm_epsilon = 0;
  RopeConfig rope;
  IndexerConfig indexer;
};

struct CompressedAttentionTensors {
  WeightRef q_a, q_b, kv, out_a, out_b;
  TensorRef q_norm, kv_norm, sinks;
  CompressorTensors compressor;  // Empty if the layer has only its window.
  // These three are empty if the layer attends to all compressed entries.
  CompressorTensors indexer_keys;
  WeightRef indexer_q, indexer_weights;
};

SublayerSpec CompressedAttention(const CompressedAttentionConfig& config,
                                 const CompressedAttentionTensors& tensors);

}  // namespace sluice
