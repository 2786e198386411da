// Gated DeltaNet: the recurrence of Kimi Delta Attention with one decay for each head, and with
// queries and keys that several value heads share. It runs on the same operation, after its inputs
// have been spread out to that operation's shape.
#pragma once

#include "model/architecture.h"

namespace sluice {

struct DeltaNetConfig {
  size_t key_heads = 0, value_heads = 0;
  size_t key_dim = 0, value_dim = 0;
  size_t conv_taps = 0;
  bool sigmoid_gate = false;  // Otherwise the output's gate is a SiLU.
  float norm_epsilon = 0;

  size_t qkv_width() const { return 2 * key_heads * key_dim + value_heads * value_dim; }
};

struct DeltaNetTensors {
  WeightRef qkv;  // All queries, then all keys, then all values.
  WeightRef gate, beta, decay, out;
  TensorRef conv, dt_bias, a_log, out_norm;
};

SublayerSpec DeltaNetAttention(const DeltaNetConfig& config, const DeltaNetTensors& tensors);

}  // namespace sluice
