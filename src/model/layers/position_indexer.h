// The indexer of sparse MLA, which chooses single positions. Its queries come from the query's
// latent, and its key is a LayerNorm of a projection. Nothing is rotated.
#pragma once

#include "model/layers/indexer.h"
#include "model/vectors.h"

namespace sluice {

struct PositionIndexerTensors {
  IndexerConfig config;
  float norm_epsilon = 0;
  WeightRef q, k, head_weights;
  TensorRef k_norm, k_bias;
};

class PositionIndexer {
 public:
  struct Projected {
    Tensor keys;
    Indexer::Queries queries;
  };

  PositionIndexer(const PositionIndexerTensors& tensors, VectorLoader& load, StateShape& state);

  RowCost extra_cost() const { return indexer_.cost() + RowCost{.scratch_floats = 1}; }
  // `x` is the layer's input, and `latent` the normed first factor of its queries.
  Projected Project(const Tile& tile, const Tensor& x, const Tensor& latent) const;
  SparseAttention Choose(const Tile& tile, const Run& run, const Projected& projected) const {
    return indexer_.Choose(tile, run, run.Of(projected.keys), projected.queries);
  }

 private:
  PositionIndexerTensors t_;
  Indexer indexer_;
  Buffer gain_, bias_, ones_;
};

}  // namespace sluice
