#include "model/layers/run_indexer.h"

#include <algorithm>

namespace sluice {

RunIndexer::RunIndexer(const RunIndexerTensors& tensors, const RopeTable& rope, VectorLoader& load,
                       Model& model)
    : t_(tensors),
      rope_(rope),
      indexer_(t_.config, model.state),
      unfinished_(model, t_.config.period - 1, t_.config.head_dim),
      q_gain_(load.Gains(t_.q_norm, t_.gain_offset)),
      k_gain_(load.Gains(t_.k_norm, t_.gain_offset)),
      ones_(load.Constant(std::max(t_.config.heads, t_.config.period), 1)) {}

RowCost RunIndexer::extra_cost() const {
  return indexer_.cost() + unfinished_.cost() +
         RowCost{.scratch_floats = t_.qk.rows + rope_.width()};
}

Indexer::Queries RunIndexer::QueriesOf(const Tile& tile, const Tensor& qk,
                                       const Tensor& cos_sin) const {
  if (!indexer_.Drops(tile)) return {};
  const IndexerConfig& config = t_.config;
  const Tensor query = tile.Take(config.heads * config.head_dim);
  const Tensor heads = query.Reshaped(config.head_dim);
  tile.ops.Copy(qk.Cols(0, query.cols), query);
  tile.ops.RmsNorm(heads, q_gain_, t_.norm_epsilon, heads);
  tile.ops.Rope(query, config.heads, cos_sin, rope_form());
  return {query, ones_.Cols(0, config.heads).Repeated(tile.rows)};
}

SparseAttention RunIndexer::Choose(const Tile& tile, const Run& run, const Tensor& qk,
                                   const Indexer::Queries& queries) const {
  const Tensor rows = run.Of(qk).Cols(qk.cols - t_.config.head_dim, t_.config.head_dim);
  const Tensor keys = FinishedKeys(tile, run, rows);
  unfinished_.Append(tile.ops, run, rows);
  SparseAttention sparse = indexer_.Choose(tile, run, keys, queries);
  sparse.run = t_.config.period;
  return sparse;
}

Tensor RunIndexer::FinishedKeys(const Tile& tile, const Run& run, const Tensor& rows) const {
  const size_t period = t_.config.period, first = run.position / period;
  const size_t count = run.end_position() / period - first, width = rows.cols;
  if (count == 0) return {};
  const Tensor members = unfinished_.Since(tile, run, rows, first * period);
  const Tensor keys = tile.scratch.Take(count, width);
  tile.ops.MixStreams({.x = {members.data, count, period * width, period * width},
                       .weights = ones_.Cols(0, period).Repeated(count),
                       .out = keys,
                       .width = width,
                       .factor = 1 / static_cast<float>(period)});
  tile.ops.RmsNorm(keys, k_gain_, t_.norm_epsilon, keys);
  tile.ops.Rope(keys, 1, rope_.OfGroups(tile, run, period), rope_form());
  return keys;
}

}  // namespace sluice
