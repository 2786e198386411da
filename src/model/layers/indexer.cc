#include "model/layers/indexer.h"

#include <algorithm>

namespace sluice {

RowCost Indexer::cost() const {
  const auto multiplies = static_cast<double>(config_.heads * config_.head_dim);
  return {.flops_per_position = 2 * multiplies / static_cast<double>(config_.period),
          .scratch_floats = config_.keep};
}

bool Indexer::Drops(const Tile& tile) const {
  return std::ranges::any_of(tile.runs, [&](const Run& run) {
    return run.end_position() > config_.first_dropping_position();
  });
}

SparseAttention Indexer::Choose(const Tile& tile, const Run& run, const Tensor& keys,
                                const Queries& queries) const {
  run.sequence->WriteKvCache(kv_layer_, run.position, keys);
  const size_t start = std::max(run.position, config_.first_dropping_position());
  if (start >= run.end_position()) return {};
  const size_t first = run.tile_row + start - run.position, rows = run.end_position() - start;
  const Tensor chosen = tile.scratch.Take(rows, config_.keep);
  tile.ops.ChooseKeys({.query = queries.heads.Rows(first, rows),
                       .weights = queries.weights.Rows(first, rows),
                       .keys = run.sequence->KvCache(kv_layer_),
                       .period = config_.period,
                       .first_position = start,
                       .chosen = chosen});
  return {.chosen = chosen, .chosen_start = static_cast<uint32_t>(start)};
}

void AttendToChosen(Backend& ops, const AttentionArgs& args, const SparseAttention& sparse) {
  const size_t dense_rows = args.out.rows - sparse.chosen.rows;
  if (dense_rows > 0) ops.Attention(args.Rows(0, dense_rows));
  if (sparse.chosen.rows == 0) return;
  AttentionArgs rest = args.Rows(dense_rows, sparse.chosen.rows);
  rest.sparse = sparse;
  ops.Attention(rest);
}

}  // namespace sluice
