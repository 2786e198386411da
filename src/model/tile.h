// What a stage of the forward pass works on. A Tile is the rows that one step computes, with their
// sequences, the pass's activations, the stage's weights and scratch memory. Layers see only this.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <tuple>
#include <vector>

#include "backend/backend.h"
#include "backend/scratch.h"
#include "model/routed_experts.h"
#include "model/routing.h"
#include "model/sequence.h"
#include "weights/store/block.h"
#include "weights/store/lookup.h"

namespace sluice {

// Receives what a pass computes for one sequence, on the thread that steps the pass. `moe_layer`
// counts only the layers that have experts.
class RowListener {
 public:
  virtual ~RowListener() = default;

  // Gets the logits that predict the token after `position`. Calls come in the order of position.
  virtual void OnLogits(size_t position, std::span<const float> logits) = 0;
  virtual void OnRoute(size_t /*position*/, size_t /*moe_layer*/,
                       std::span<const uint32_t> /*experts*/, std::span<const float> /*weights*/) {}
  // Returns distinct experts to take the place of the router's choice, or none to keep it.
  virtual std::span<const uint32_t> ForcedRoute(size_t /*position*/, size_t /*moe_layer*/) {
    return {};
  }
  // Does the same for the experts that prefetch predicts, which are listed likeliest first.
  virtual std::span<const uint32_t> ForcedPrediction(size_t /*position*/, size_t /*moe_layer*/) {
    return {};
  }
};

// Consecutive rows of one sequence. The first is at `position` in the sequence, and is row
// `pass_row` of the pass and row `tile_row` of the tile.
struct Run {
  Sequence* sequence;
  RowListener* listener;
  size_t position;
  size_t pass_row;
  size_t tile_row;
  size_t rows;
  Precision precision;
  bool starts_segment = true;

  Tensor Of(const Tensor& tile_tensor) const { return tile_tensor.Rows(tile_row, rows); }
  size_t end_position() const { return position + rows; }
  // How many of the rows are not speculative. They come first.
  size_t committed_rows() const {
    return std::clamp(sequence->committed(), position, end_position()) - position;
  }
};

// What a pass keeps for each of its rows from one stage to the next.
struct Activations {
  Buffer sum;                 // The residual stream, [rows, streams * hidden].
  Buffer stream_weights;      // With several streams: how the present sublayer writes to them.
  std::vector<Buffer> saved;  // For attention residuals: the sum of each finished block of layers.
  Buffer taps;                // The stream after some layers, side by side, for a drafter.
  Routing routing;
  Votes votes;
  RoutedExperts experts;
  // The rows of tables that are read ahead, and for each row of the pass the number of its first.
  Lookup table_rows;
  std::vector<size_t> first_table_rows;
};

// The rows that one step takes through one stage, and all that it needs for them.
struct Tile {
  Backend& ops;
  Scratch& scratch;
  Activations& activations;
  const Weights& weights;
  std::span<const Run> runs;
  size_t rows;

  // All runs of a tile have the same precision.
  Precision precision() const { return runs.front().precision; }
  // Returns a temporary of [rows, cols], which lasts for the step.
  Tensor Take(size_t cols) const { return scratch.Take(rows, cols); }
  // Whether the tile's rows follow each other in the pass. Only in a logits stage may they not.
  bool adjacent() const {
    return runs.back().pass_row + runs.back().rows == runs.front().pass_row + rows;
  }
  // Returns this tile's rows of a tensor that has a row for each row of the pass.
  Tensor Of(const Tensor& pass_tensor) const {
    SLUICE_CHECK(adjacent());
    return pass_tensor.Rows(runs.front().pass_row, rows);
  }
  // Returns the tile's rows of the residual stream, for reading. They may be a temporary copy.
  Tensor Stream() const {
    if (adjacent()) return Of(activations.sum);
    const Tensor copy = Take(activations.sum.cols);
    for (const Run& run : runs)
      ops.Copy(activations.sum.Rows(run.pass_row, run.rows), run.Of(copy));
    return copy;
  }
  MatMulArgs MatMulOf(const WeightRef& matrix, const Tensor& x, const Tensor& out) const {
    return {weights(matrix), x, out, precision()};
  }
  // Returns matrix * x for each of `matrices`, in temporaries, from one call to the back end.
  template <typename... Refs>
  std::array<Tensor, sizeof...(Refs)> ProjectAll(const Tensor& x, const Refs&... matrices) const {
    const std::array matmuls = {MatMulOf(matrices, x, Take(matrices.rows))...};
    ops.MatMul(matmuls);
    return std::apply([](const auto&... each) { return std::array{each.out...}; }, matmuls);
  }
  Tensor Project(const WeightRef& matrix, const Tensor& x) const {
    return ProjectAll(x, matrix)[0];
  }
};

}  // namespace sluice
