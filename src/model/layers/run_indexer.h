// The indexer of sparse GQA, which chooses runs of neighbouring positions. A run's key is the
// normed mean of its positions' keys, rotated as the first of them. All heads count alike.
#pragma once

#include "model/layers/indexer.h"
#include "model/layers/recent_rows.h"
#include "model/layers/rope.h"
#include "model/vectors.h"

namespace sluice {

struct RunIndexerTensors {
  IndexerConfig config;
  float norm_epsilon = 0;
  float gain_offset = 0;
  WeightRef qk;  // The heads of the query, and then the key.
  TensorRef q_norm, k_norm;
};

class RunIndexer {
 public:
  // `rope` rotates the first channels of each head, and must outlive the indexer.
  RunIndexer(const RunIndexerTensors& tensors, const RopeTable& rope, VectorLoader& load,
             Model& model);

  RowCost extra_cost() const;
  // `qk` is the tile's projection by the matrix of that name, and `cos_sin` has its rotations.
  Indexer::Queries QueriesOf(const Tile& tile, const Tensor& qk, const Tensor& cos_sin) const;
  SparseAttention Choose(const Tile& tile, const Run& run, const Tensor& qk,
                         const Indexer::Queries& queries) const;

 private:
  // Returns the keys of the runs of positions that end within `run`, from the keys of its `rows`.
  Tensor FinishedKeys(const Tile& tile, const Run& run, const Tensor& rows) const;
  RopeForm rope_form() const { return {Pairing::kHalves, t_.config.head_dim - rope_.width()}; }

  RunIndexerTensors t_;
  const RopeTable& rope_;
  Indexer indexer_;
  RecentRows unfinished_;
  Buffer q_gain_, k_gain_, ones_;
};

}  // namespace sluice
