#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <vector>

#include "base/stopwatch.h"
#include "engine/scheduler/running_batch.h"

namespace sluice {

// Half-done prompts that nobody waits for, kept since a later request may be the same again. Only
// the newest can be in the middle of a stage, and no other pass may run while it is.
class PausedPasses {
 public:
  using PassPtr = std::unique_ptr<RunningBatch>;

  bool empty() const { return passes_.empty(); }
  size_t max_rows() const;
  void ListSequences(std::vector<const Sequence*>& sequences) const;

  void Add(PassPtr pass);
  // The newest that can go on now, and that `adopt` gives a job. May be null.
  PassPtr Resume(const std::function<bool(RunningBatch&)>& adopt);
  // Takes the newest a step nearer to being out of the way. False if it already was.
  bool Settle(const std::function<void(PassPtr&)>& advance);
  void DropHopeless();
  // False if there is none.
  bool DropOldest();

 private:
  struct Paused {
    PassPtr pass;
    Stopwatch since;
  };

  std::deque<Paused> passes_;  // The oldest first.
};

}  // namespace sluice
