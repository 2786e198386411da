// The last few rows that a layer has computed for a sequence, such as a sliding window of keys.
// They lie in a ring in the recurrent state. Speculative rows wait in the replay log until they are
// kept.
#pragma once

#include "model/model.h"

namespace sluice {

class RecentRows {
 public:
  // Adds a ring of `kept` rows and its replay to `model`, whose stages must own this object.
  RecentRows(Model& model, size_t kept, size_t width);
  RecentRows(const RecentRows&) = delete;
  RecentRows& operator=(const RecentRows&) = delete;

  RowCost cost() const { return {.scratch_floats = width_, .run_scratch_floats = kept_ * width_}; }

  // Returns a temporary with the rows from position `first` on: at most `kept` earlier ones, and
  // then `rows`, which are the run's. It must come before Append.
  Tensor Since(const Tile& tile, const Run& run, const Tensor& rows, size_t first) const;
  void Append(Backend& ops, const Run& run, const Tensor& rows) const;

 private:
  // Calls fn(a part of the ring, its offset from `first`) over `count` positions from `first` on.
  template <typename Fn>
  void ForEachPart(const Tensor& ring, size_t first, size_t count, const Fn& fn) const;
  // Stores `rows`, the first of which is at `position`.
  void Store(Backend& ops, const Sequence& sequence, size_t position, const Tensor& rows) const;

  size_t kept_, width_;
  size_t state_offset_;
  size_t replay_log_offset_;
};

}  // namespace sluice
