#pragma once

#include <cstddef>
#include <vector>

#include "model/checkpoint/model_config.h"
#include "model/checkpoint/model_tensors.h"
#include "model/layers/attention.h"
#include "model/vectors.h"

namespace sluice::decoder {

// Multi-head latent attention, in its absorbed form: keys and values are never expanded.
class Mla final : public AttentionLayer {
 public:
  static std::vector<TensorRef> Matrices(const MlaTensors& tensors);

  // Adds its part to `state`. The configuration and the tensors must outlive it.
  Mla(const ModelConfig& config, const MlaTensors& tensors, VectorLoader& load, StateShape& state);

  RowCost cost() const override;
  Tensor Forward(const Tile& tile, const Tensor& x) const override;

 private:
  Tensor Query(const Tile& tile, const Tensor& x) const;
  Tensor CacheRows(const Tile& tile, const Tensor& x) const;

  const MlaConfig& config_;
  const MlaTensors& t_;
  Buffer q_gain_, kv_gain_;
  size_t kv_layer_;
};

}  // namespace sluice::decoder
