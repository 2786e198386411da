#include "model/layers/position_indexer.h"

namespace sluice {

PositionIndexer::PositionIndexer(const PositionIndexerTensors& tensors, VectorLoader& load,
                                 StateShape& state)
    : t_(tensors),
      indexer_(t_.config, state),
      gain_(load.Row(t_.k_norm)),
      bias_(load.Row(t_.k_bias)),
      ones_(load.Constant(t_.config.head_dim, 1)) {}

PositionIndexer::Projected PositionIndexer::Project(const Tile& tile, const Tensor& x,
                                                    const Tensor& latent) const {
  const Tensor keys = tile.Take(t_.k.rows), sums = tile.Take(1);
  const Indexer::Queries queries = {tile.Take(t_.q.rows), tile.Take(t_.head_weights.rows)};
  const std::array matmuls = {tile.MatMulOf(t_.k, x, keys),
                              tile.MatMulOf(t_.head_weights, x, queries.weights),
                              tile.MatMulOf(t_.q, latent, queries.heads)};
  tile.ops.MatMul(std::span(matmuls).first(indexer_.Drops(tile) ? 3 : 1));

  // A LayerNorm subtracts the mean, takes the RMS norm, and adds a bias.
  tile.ops.DotProducts({keys, ones_, sums});
  tile.ops.MixStreams({.x = ones_.Repeated(tile.rows),
                       .weights = sums,
                       .out = keys,
                       .width = keys.cols,
                       .factor = -1 / static_cast<float>(keys.cols),
                       .accumulate = true});
  tile.ops.RmsNorm(keys, gain_, t_.norm_epsilon, keys);
  tile.ops.Add(bias_.Repeated(tile.rows), keys, 1);
  return {keys, queries};
}

}  // namespace sluice
