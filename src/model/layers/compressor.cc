#include "model/layers/compressor.h"

#include <algorithm>

namespace sluice {

Compressor::Compressor(const CompressorTensors& tensors, float norm_epsilon, const RopeTable& rope,
                       VectorLoader& load, Model& model)
    : t_(tensors),
      norm_epsilon_(norm_epsilon),
      rope_(rope),
      position_bias_(load.Upload(load.Floats(t_.position_bias), t_.period())),
      gain_(load.Row(t_.norm)),
      unfinished_(model, overlap() + t_.period() - 1, 2 * size_t{t_.values.rows}) {}

RowCost Compressor::extra_cost() const {
  return unfinished_.cost() + RowCost{.scratch_floats = gain_.cols + rope_.width()};
}

Tensor Compressor::Project(const Tile& tile, const Tensor& x,
                           std::vector<MatMulArgs>& matmuls) const {
  const size_t width = t_.values.rows;
  const Tensor projected = tile.Take(2 * width);
  matmuls.push_back(tile.MatMulOf(t_.values, x, projected.Cols(0, width)));
  matmuls.push_back(tile.MatMulOf(t_.gates, x, projected.Cols(width, width)));
  return projected;
}

Tensor Compressor::Advance(const Tile& tile, const Run& run, const Tensor& projected) const {
  const size_t period = t_.period(), first = run.position / period,
               end = run.end_position() / period;
  const Tensor entries = tile.scratch.Take(end - first, gain_.cols);
  if (entries.rows > 0) {
    const size_t start = first * period - std::min(first * period, overlap());
    const Tensor members = unfinished_.Since(tile, run, run.Of(projected), start);
    tile.ops.Pool({members.Rows(0, end * period - start), position_bias_, entries});
    tile.ops.RmsNorm(entries, gain_, norm_epsilon_, entries);
    tile.ops.Rope(entries, 1, rope_.OfGroups(tile, run, period), {Pairing::kNeighbours});
  }
  unfinished_.Append(tile.ops, run, run.Of(projected));
  return entries;
}

}  // namespace sluice
