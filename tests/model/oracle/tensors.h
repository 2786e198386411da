// The oracle's own table of a Kimi model's tensors, so that it does not repeat a mistake in the
// engine's. Those that a model does not have are empty.
#pragma once

#include <vector>

#include "model/checkpoint/checkpoint.h"

namespace sluice::test {

// Scores the saved residuals of a token.
struct MixerTensors {
  TensorRef norm, proj;
};

struct KdaTensors {
  TensorRef q, k, v, f_a, f_b, beta, out;
  TensorRef gate_a;  // Only where the gate has two factors.
  TensorRef gate;    // The gate's only or second factor.
  TensorRef q_conv, k_conv, v_conv, dt_bias, out_norm;
  TensorRef a_log;  // One value a head, and perhaps padding after them.
};

struct MlaTensors {
  TensorRef q_a, q_norm;  // Only where the query has two factors.
  TensorRef q;            // The query's only or second factor.
  TensorRef kv_a, kv_norm, kv_b, gate, out;
};

struct MlpTensors {
  TensorRef gate, up, down;
};

// A BF16 expert has no scales. An MXFP4 one has two weights in each byte of `weights`.
struct ExpertTensors {
  MlpTensors weights, scales;
};

struct MoeTensors {
  TensorRef router, router_bias;
  TensorRef latent_down, latent_norm, latent_up;
  MlpTensors shared;
  std::vector<ExpertTensors> experts;
};

struct LayerTensors {
  MixerTensors attention_mixer, mlp_mixer;
  TensorRef attention_norm, mlp_norm;
  KdaTensors kda;
  MlaTensors mla;
  MlpTensors dense;
  MoeTensors moe;
};

struct ModelTensors {
  TensorRef embedding;
  std::vector<LayerTensors> layers;
  MixerTensors output_mixer;
  TensorRef output_norm;
  TensorRef head;  // The embedding again, where they are tied.
};

ModelTensors FindTensors(const Checkpoint& checkpoint);

}  // namespace sluice::test
