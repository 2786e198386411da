// A model as a pass runs it: a list of stages, each with its cost, and the shapes of what they
// keep. model/decoder.h builds one from a checkpoint of any family, and model/pass.h runs it.
#pragma once

#include <cstddef>
#include <functional>
#include <string_view>
#include <vector>

#include "model/routed_experts.h"
#include "model/sequence.h"
#include "model/tile.h"

namespace sluice {

// What one row costs in a stage.
struct RowCost {
  double flops = 0;
  double flops_per_position = 0;  // Further flops for each position that the row attends to.
  size_t scratch_floats = 0;
  // Sparse attention's further flops for each position, up to the most that it attends to.
  double flops_per_chosen = 0;
  size_t most_chosen = 0;
  size_t run_scratch_floats = 0;  // The scratch that a tile needs once, besides that of its rows.

  // The flops that depend on the positions, for a row after `positions` others.
  double AttentionFlops(double positions) const;
  // Their sum over all rows of a prompt.
  double PromptAttentionFlops(double tokens) const;

  // The cost of a matmul by each of `matrices`, into a temporary.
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
  std::string_view name;  // For the timeline.
  StageKind kind = StageKind::kRows;
  size_t layer = 0;
  size_t block = 0;  // The block of the spine that Tile::weights holds.
  RowCost cost;
  std::function<void(const Tile&)> run;
  // The stage runs only on segments of the same variant, except that kExperts takes all.
  size_t variant = 0;
};

// It holds no sequence's state, so all passes share one Model.
struct Model {
  std::vector<Stage> stages;
  size_t hidden = 0;
  size_t vocabulary = 0;
  size_t streams = 1;          // The residual stream is this many times as wide as `hidden`.
  size_t stream_weights = 0;   // The width of Activations::stream_weights.
  size_t table_rows = 0;       // The rows of tables on the drives that a token looks up.
  size_t saved_residuals = 0;  // The number of Activations::saved.
  size_t moe_layers = 0;
  ExpertShape experts;
  Peers* peers = nullptr;  // Set under expert parallelism, where other ranks have some experts.
  StateShape state;
  // For each layer with recurrent state, a function that advances that state through the first
  // `rows` speculative tokens, from their replay log.
  std::vector<std::function<void(Backend&, const Sequence&, size_t rows)>> replays;

  size_t tap_width = 0;  // The width of Activations::taps.

  // Commits the first `rows` speculative tokens of a settled sequence, and forgets the others.
  void Keep(Backend& backend, Sequence& sequence, size_t rows) const;
};

}  // namespace sluice
