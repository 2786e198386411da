// The state of a layer that every position overwrites. It cannot be taken back, so speculative rows
// run on a copy and leave their inputs in the replay log, from which Model::Keep replays them.
#pragma once

#include <functional>
#include <span>
#include <vector>

#include "model/model.h"

namespace sluice {

class Recurrence {
 public:
  struct Shape {
    size_t state_rows, state_cols;
    std::vector<size_t> input_cols;
    size_t output_cols;
  };
  // Advances `state` through consecutive rows of one sequence. It may overwrite `inputs`.
  using Step = std::function<void(Backend& ops, std::span<const Tensor> inputs, const Tensor& state,
                                  const Tensor& out)>;

  // Adds its state and its replay to `model`, whose stages must own the recurrence.
  Recurrence(Model& model, Shape shape, Step step);
  Recurrence(const Recurrence&) = delete;
  Recurrence& operator=(const Recurrence&) = delete;

  // Advances each of the tile's sequences, and returns the outputs in a temporary.
  Tensor Advance(const Tile& tile, const std::vector<Tensor>& inputs) const;

 private:
  void AdvanceRun(Backend& ops, const Run& run, std::span<const Tensor> inputs,
                  const Tensor& out) const;
  void Replay(Backend& ops, const Sequence& sequence, size_t rows) const;
  Tensor State(const Sequence& sequence, size_t position) const;
  std::vector<Tensor> ReplayLog(const Sequence& sequence) const;

  Shape shape_;
  Step step_;
  size_t state_offset_;
  size_t replay_log_offset_;
};

}  // namespace sluice
