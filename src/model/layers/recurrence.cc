#include "model/layers/recurrence.h"

#include <algorithm>

#include "base/rounding.h"

namespace sluice {
namespace {

// Each input starts on a GPU's cache line in the replay log.
size_t LogCols(size_t cols) { return RoundUp(cols, 32); }

std::vector<Tensor> RowsOfEach(std::span<const Tensor> all, size_t first, size_t count) {
  std::vector<Tensor> rows;
  rows.reserve(all.size());
  for (const Tensor& each : all) rows.push_back(each.Rows(first, count));
  return rows;
}

}  // namespace

Recurrence::Recurrence(Model& model, Shape shape, Step step)
    : shape_(std::move(shape)),
      step_(std::move(step)),
      state_offset_(model.state.recurrent_floats),
      replay_log_offset_(model.state.replay_log_floats) {
  StateShape& state = model.state;
  const size_t floats = shape_.state_rows * shape_.state_cols;
  state.recurrent_floats += floats;
  state.scratch_state_floats = std::max(state.scratch_state_floats, floats);
  state.replay_output_floats = std::max(state.replay_output_floats, shape_.output_cols);
  for (const size_t cols : shape_.input_cols) state.replay_log_floats += LogCols(cols);
  model.replays.emplace_back(std::bind_front(&Recurrence::Replay, this));
}

Tensor Recurrence::Advance(const Tile& tile, const std::vector<Tensor>& inputs) const {
  const Tensor out = tile.Take(shape_.output_cols);
  for (const Run& run : tile.runs)
    AdvanceRun(tile.ops, run, RowsOfEach(inputs, run.tile_row, run.rows), run.Of(out));
  return out;
}

void Recurrence::AdvanceRun(Backend& ops, const Run& run, std::span<const Tensor> inputs,
                            const Tensor& out) const {
  const Sequence& sequence = *run.sequence;
  const Tensor state = State(sequence, run.position);
  const size_t committed = run.committed_rows();
  if (committed > 0) step_(ops, RowsOfEach(inputs, 0, committed), state, out.Rows(0, committed));
  if (committed == run.rows) return;

  const size_t rows = run.rows - committed,
               earlier = run.position + committed - sequence.committed();
  const std::vector<Tensor> speculative = RowsOfEach(inputs, committed, rows);
  const std::vector<Tensor> replay_log = RowsOfEach(ReplayLog(sequence), earlier, rows);
  for (size_t i = 0; i < replay_log.size(); ++i) ops.Copy(speculative[i], replay_log[i]);
  const Tensor scratch_state = sequence.ScratchState(state.rows, state.cols);
  if (earlier == 0) ops.Copy(state, scratch_state);
  step_(ops, speculative, scratch_state, out.Rows(committed, rows));
}

void Recurrence::Replay(Backend& ops, const Sequence& sequence, size_t rows) const {
  step_(ops, RowsOfEach(ReplayLog(sequence), 0, rows), State(sequence, sequence.committed()),
        sequence.ReplayOutputs(shape_.output_cols).Rows(0, rows));
}

Tensor Recurrence::State(const Sequence& sequence, size_t position) const {
  return sequence.Recurrent(position, state_offset_, shape_.state_rows, shape_.state_cols);
}

std::vector<Tensor> Recurrence::ReplayLog(const Sequence& sequence) const {
  std::vector<Tensor> inputs;
  inputs.reserve(shape_.input_cols.size());
  size_t offset = replay_log_offset_;
  for (const size_t cols : shape_.input_cols)
    inputs.push_back(sequence.ReplayLog(std::exchange(offset, offset + LogCols(cols)), cols));
  return inputs;
}

}  // namespace sluice
