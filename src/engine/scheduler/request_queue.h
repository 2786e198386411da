#pragma once

#include <cstddef>
#include <deque>
#include <functional>
#include <optional>
#include <vector>

#include "engine/scheduler/job.h"
#include "engine/scheduler/sequence_memory.h"

namespace sluice {

// Which jobs hold a state, and which wait for one. First come, first served.
class RequestQueue {
 public:
  RequestQueue(Engine& engine, SequenceMemory& room) : engine_(engine), memory_(room) {}

  const std::vector<JobPtr>& running() const { return running_; }  // The oldest first.
  const std::deque<JobPtr>& waiting() const { return waiting_; }

  void Add(JobPtr job) { waiting_.push_back(std::move(job)); }
  // For one that has been given its state elsewhere.
  void Promote(const JobPtr& job);

  // Gives states to those that should join the next pass, each from its longest saved prefix.
  // `held` is the size of all texts. For a side pass, no prompt may take it past `max_rows`.
  void Admit(const std::function<MemorySize()>& held, std::optional<size_t> max_rows);
  // Saves the state of the youngest, which waits again. False if only one is running.
  bool PreemptYoungest();

  // Removes those whose callers can be answered, and saves where they ended. One that has lost
  // its state waits again.
  std::vector<JobPtr> TakeEnded();

 private:
  void AddBreakpoints(Job& job) const;
  // False if there is no room for it, or it failed.
  bool Restore(Job& job);
  bool RestorePrefix(Job& job);
  void Insert(Job& job);

  Engine& engine_;
  SequenceMemory& memory_;
  std::vector<JobPtr> running_;
  std::deque<JobPtr> waiting_;
  // How many were running when one more did not fit. A sweep for prompts reads most of the model,
  // so the next waits until a quarter of them have ended.
  std::optional<size_t> crowd_;
};

}  // namespace sluice
