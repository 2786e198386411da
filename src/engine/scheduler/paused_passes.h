// Half-done prefills that nobody waits for, kept since a client may send the same request again.
// Only the newest can be in the middle of a stage, and no other pass may run while it is.
#pragma once

#include "engine/scheduler/running_batch.h"

namespace sluice {

class PausedPasses {
 public:
  bool empty() const { return passes_.empty(); }
  size_t max_rows() const;
  void ListSequences(std::vector<const Sequence*>& sequences) const;

  void Add(PassPtr pass);
  // Removes and returns the newest pass that can go on now and that `adopt` gives a job, if any.
  PassPtr Resume(const std::function<bool(RunningBatch&)>& adopt);
  // If the newest pass is in the middle of a stage, advances it by a step, or drops it if no client
  // may want it again. Returns false if other passes could run already.
  bool Settle(const std::function<void(PassPtr&)>& advance);
  // Drops the passes that no client may want again, or that have been paused for too long.
  void DropHopeless();
  // Returns false if no pass is paused.
  bool DropOldest();

 private:
  struct Paused {
    PassPtr pass;
    Stopwatch since;
  };

  std::deque<Paused> passes_;  // The oldest first.
};

}  // namespace sluice
