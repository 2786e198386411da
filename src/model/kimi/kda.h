#pragma once

#include <cstddef>
#include <vector>

#include "checkpoint/kimi_config.h"
#include "checkpoint/kimi_tensors.h"
#include "model/kimi/attention.h"
#include "model/vectors.h"

namespace sluice::kimi {

// Kimi Delta Attention, in its recurrent form for every kind of row.
class Kda final : public Attention {
 public:
  static std::vector<TensorRef> Matrices(const KdaTensors& tensors);

  // Adds its part to `state`. The configuration and the tensors must outlive it.
  Kda(const KimiConfig& config, const KdaTensors& tensors, VectorLoader& load, StateShape& state);

  RowCost cost() const override;
  Tensor Forward(const Tile& tile, const Tensor& x) const override;

 private:
  size_t width() const { return config_.heads * config_.head_dim; }

  const KdaConfig& config_;
  const KdaTensors& t_;
  float epsilon_;
  Buffer q_taps_, k_taps_, v_taps_;
  Buffer decay_bias_, log_rate_, out_gain_;
  size_t state_offset_;
  size_t history_offset_;
};

}  // namespace sluice::kimi
