#pragma once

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

namespace sluice {

// Hears what a pass finds for one sequence. `moe_layer` counts only the layers that have experts.
class RowListener {
 public:
  virtual ~RowListener() = default;

  // In the order of position. They predict the token after `position`.
  virtual void OnLogits(size_t position, std::span<const float> logits) = 0;
  virtual void OnRoute(size_t /*position*/, size_t /*moe_layer*/,
                       std::span<const uint32_t> /*experts*/, std::span<const float> /*weights*/) {}
  // Distinct experts to take the place of the router's choice, or none.
  virtual std::span<const uint32_t> ForcedRoute(size_t /*position*/, size_t /*moe_layer*/) {
    return {};
  }
};

// Consecutive positions of one sequence.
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
};

// What a pass keeps for each of its rows from one stage to the next.
struct Activations {
  Buffer sum;                 // The running residual.
  std::vector<Buffer> saved;  // The sums of finished residual blocks.
  Buffer taps;                // Some layers' results side by side, if a drafter reads them.
  Routing routing;
  Votes votes;
  RoutedExperts experts;
};

// The rows that one step takes through one stage, and all that it needs for them.
struct Tile {
  Backend& ops;
  Scratch& scratch;
  Activations& activations;
  const Weights& weights;
  std::span<const Run> runs;
  size_t rows;

  // All its runs have the same.
  Precision precision() const { return runs.front().precision; }
  // A temporary, which lasts for the step.
  Tensor Take(size_t cols) const { return scratch.Take(rows, cols); }
  // Whether its rows follow each other in the pass. Only a logits stage's may not.
  bool adjacent() const {
    return runs.back().pass_row + runs.back().rows == runs.front().pass_row + rows;
  }
  // This tile's rows of a tensor that has all the pass's.
  Tensor Of(const Tensor& pass_tensor) const {
    SLUICE_CHECK(adjacent());
    return pass_tensor.Rows(runs.front().pass_row, rows);
  }
  // matrix * x for each matrix, in temporaries.
  template <typename... Refs>
  std::array<Tensor, sizeof...(Refs)> ProjectAll(const Tensor& x, const Refs&... matrices) const {
    const std::array matmuls = {
        MatMulArgs{weights(matrices), x, Take(matrices.rows), precision()}...};
    ops.MatMul(matmuls);
    return std::apply([](const auto&... each) { return std::array{each.out...}; }, matmuls);
  }
  Tensor Project(const WeightRef& matrix, const Tensor& x) const {
    return ProjectAll(x, matrix)[0];
  }
};

}  // namespace sluice
