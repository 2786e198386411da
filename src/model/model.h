#pragma once

#include <cstddef>
#include <functional>
#include <vector>

#include "model/routed_experts.h"
#include "model/sequence.h"
#include "model/tile.h"

namespace sluice {

// What one row costs in a stage.
struct RowCost {
  double flops = 0;
  double flops_per_position = 0;  // For each position that it attends to.
  size_t scratch_floats = 0;

  // Of multiplying by each of `matrices` into a temporary.
  static RowCost OfMatMuls(const std::vector<WeightRef>& matrices);
  RowCost operator+(const RowCost& other) const;
};

enum class StageKind {
  kRows,      // Runs on every row.
  kPrefetch,  // Votes in Activations::votes for a layer's experts. It changes no result.
  kRouting,   // Also fills Activations::routing, whose experts are then requested.
  kExperts,   // The pass itself takes the rows through those experts.
  kLogits,    // Runs on the rows whose logits are wanted.
};

// A part of the forward pass. All rows finish one stage before any starts the next.
struct Stage {
  StageKind kind = StageKind::kRows;
  size_t layer = 0;
  size_t block = 0;  // Of the spine: what Tile::weights holds.
  RowCost cost;
  std::function<void(const Tile&)> run;
  size_t variant = 0;  // It runs on the segments of the same, but for kExperts, which takes all.
};

// A forward pass, as any family's builder gives it to Pass. It holds no text's state.
struct Model {
  std::vector<Stage> stages;
  size_t hidden = 0;
  size_t vocabulary = 0;
  size_t saved_residuals = 0;
  size_t moe_layers = 0;
  ExpertShape experts;
  Peers* peers = nullptr;  // If other machines have some of the experts.
  StateShape state;
  // For each layer with recurrent state: takes it through so many of the tentative rows.
  std::vector<std::function<void(Backend&, const Sequence&, size_t rows)>> replays;

  size_t tap_width = 0;  // Of Activations::taps.

  // Makes the first so many of a settled sequence's tentative tokens firm, and forgets the others.
  void Keep(Backend& backend, Sequence& sequence, size_t rows) const;
};

}  // namespace sluice
