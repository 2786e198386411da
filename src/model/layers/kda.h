// Kimi Delta Attention: a gated linear recurrence, whose state has a fixed size. It is computed in
// its recurrent form for prefill and decode alike, so that both give the same bits.
#pragma once

#include "model/architecture.h"

namespace sluice {

struct KdaConfig {
  size_t heads = 0;
  size_t head_dim = 0;
  size_t conv_taps = 0;
  std::optional<float> gate_lower_bound;  // If absent, the log of a decay is a negated softplus.
  bool full_rank_gate = false;
  float norm_epsilon = 0;
};

struct KdaTensors {
  WeightRef q, k, v, f_a, f_b, beta, out;
  WeightRef gate_a;  // Empty unless the gate has two factors.
  WeightRef gate;    // The gate's only or second factor.
  TensorRef q_conv, k_conv, v_conv, dt_bias, out_norm;
  TensorRef a_log;  // One value for each head, and perhaps padding after them.
};

SublayerSpec KdaAttention(const KdaConfig& config, const KdaTensors& tensors);

}  // namespace sluice
