#include "model/layers/recent_rows.h"

#include <algorithm>

namespace sluice {

RecentRows::RecentRows(Model& model, size_t kept, size_t width)
    : kept_(std::max<size_t>(kept, 1)),
      width_(width),
      state_offset_(model.state.recurrent_floats),
      replay_log_offset_(model.state.replay_log_floats) {
  model.state.recurrent_floats += kept_ * width;
  model.state.replay_log_floats += width;
  model.replays.emplace_back([this](Backend& ops, const Sequence& sequence, size_t rows) {
    Store(ops, sequence, sequence.committed(),
          sequence.ReplayLog(replay_log_offset_, width_).Rows(0, rows));
  });
}

template <typename Fn>
void RecentRows::ForEachPart(const Tensor& ring, size_t first, size_t count, const Fn& fn) const {
  for (size_t done = 0, rows = 0; done < count; done += rows) {
    const size_t slot = (first + done) % kept_;
    rows = std::min(count - done, kept_ - slot);
    fn(ring.Rows(slot, rows), done);
  }
}

Tensor RecentRows::Since(const Tile& tile, const Run& run, const Tensor& rows, size_t first) const {
  SLUICE_CHECK(first <= run.position && run.position - first <= kept_);
  const Sequence& sequence = *run.sequence;
  const Tensor all = tile.scratch.Take(run.end_position() - first, width_);
  const size_t ring_end = std::clamp(sequence.committed(), first, run.position);
  ForEachPart(sequence.Recurrent(run.position, state_offset_, kept_, width_), first,
              ring_end - first,
              [&](const Tensor& part, size_t at) { tile.ops.Copy(part, all.Rows(at, part.rows)); });
  if (const size_t logged = run.position - ring_end; logged > 0) {
    tile.ops.Copy(sequence.ReplayLog(replay_log_offset_, width_)
                      .Rows(ring_end - sequence.committed(), logged),
                  all.Rows(ring_end - first, logged));
  }
  tile.ops.Copy(rows, all.Rows(run.position - first, run.rows));
  return all;
}

void RecentRows::Append(Backend& ops, const Run& run, const Tensor& rows) const {
  const Sequence& sequence = *run.sequence;
  const size_t committed = run.committed_rows(), speculative = run.rows - committed;
  Store(ops, sequence, run.position, rows.Rows(0, committed));
  if (speculative == 0) return;
  ops.Copy(rows.Rows(committed, speculative),
           sequence.ReplayLog(replay_log_offset_, width_)
               .Rows(run.position + committed - sequence.committed(), speculative));
}

void RecentRows::Store(Backend& ops, const Sequence& sequence, size_t position,
                       const Tensor& rows) const {
  const size_t skipped = rows.rows - std::min(rows.rows, kept_);
  ForEachPart(sequence.Recurrent(position, state_offset_, kept_, width_), position + skipped,
              rows.rows - skipped, [&](const Tensor& part, size_t at) {
                ops.Copy(rows.Rows(skipped + at, part.rows), part);
              });
}

}  // namespace sluice
