#pragma once

#include <array>
#include <cstddef>
#include <vector>

#include "model/checkpoint/model_config.h"
#include "model/checkpoint/model_tensors.h"
#include "model/layers/attention.h"
#include "model/vectors.h"

namespace sluice::decoder {

// Kimi Delta AttentionLayer, in its recurrent form for every kind of row.
class Kda final : public AttentionLayer {
 public:
  static std::vector<TensorRef> Matrices(const KdaTensors& tensors);

  // Adds its part to `state`. The configuration and the tensors must outlive it.
  Kda(const ModelConfig& config, const KdaTensors& tensors, VectorLoader& load, StateShape& state);

  RowCost cost() const override;
  Tensor Forward(const Tile& tile, const Tensor& x) const override;
  // As Model::replays.
  void Replay(Backend& ops, const Sequence& sequence, size_t rows) const;

 private:
  // What the recurrence takes of each row: q, k, v, the decay and beta.
  using Inputs = std::array<Tensor, 5>;

  size_t width() const { return config_.heads * config_.head_dim; }
  // Of the layer's state, whose rows are width() long: the delta rule's, then the convolutions'.
  size_t state_rows() const { return config_.head_dim + 3 * (config_.conv_taps - 1); }
  Inputs ReplayLog(const Sequence& sequence) const;
  void Advance(Backend& ops, const Run& run, const Inputs& inputs, const Tensor& out) const;
  // It overwrites the inputs.
  void Recur(Backend& ops, const Inputs& inputs, const Tensor& state, const Tensor& out) const;

  const KdaConfig& config_;
  const KdaTensors& t_;
  float epsilon_;
  Buffer q_taps_, k_taps_, v_taps_;
  Buffer decay_bias_, log_rate_, out_gain_;
  size_t state_offset_;
  size_t replay_log_offset_;
};

}  // namespace sluice::decoder
