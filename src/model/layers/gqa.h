#pragma once

#include <vector>

#include "model/checkpoint/model_config.h"
#include "model/checkpoint/model_tensors.h"
#include "model/layers/attention.h"
#include "model/layers/rope.h"
#include "model/vectors.h"

namespace sluice::decoder {

// Grouped-query attention with rotary positions. A group's row of the cache is its value, then its
// key: a latent that only the values use.
class Gqa final : public AttentionLayer {
 public:
  static std::vector<TensorRef> Matrices(const GqaTensors& tensors);

  // Adds its part to `state`. The configuration and the tensors must outlive it.
  Gqa(const ModelConfig& config, const GqaTensors& tensors, VectorLoader& load, StateShape& state);

  RowCost cost() const override;
  Tensor Forward(const Tile& tile, const Tensor& x) const override;

 private:
  Tensor CosSin(const Tile& tile) const;
  void Position(const Tile& tile, const Tensor& heads, const Buffer& gain,
                const Tensor& cos_sin) const;

  const GqaConfig& config_;
  const GqaTensors& t_;
  float epsilon_;
  RopeTable rope_table_;
  Buffer q_gain_, k_gain_;
  size_t kv_layer_;
};

}  // namespace sluice::decoder
