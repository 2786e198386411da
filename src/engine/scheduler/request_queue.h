// The waiting and the running requests of continuous batching. The queue admits requests in the
// order of their arrival, starts each from its longest cached prefix, and preempts the youngest
// when the running sequences outgrow the memory budget.
#pragma once

#include "engine/scheduler/handover_queue.h"

namespace sluice {

class RequestQueue {
 public:
  // All four arguments must outlive the queue.
  RequestQueue(const EngineOptions& options, SequenceMemory& memory, PrefixCache& prefixes,
               HandoverQueue& handovers)
      : options_(options), memory_(memory), prefixes_(prefixes), handovers_(handovers) {}

  // The admitted jobs, the oldest first. Among them are those whose prefix is still loading.
  const std::vector<JobPtr>& running() const { return running_; }
  const std::deque<JobPtr>& waiting() const { return waiting_; }
  // Whether prompts should stay out of the next pass, because more of them are about to be ready.
  // A prefill reads most of the model, so a short wait for prefix files costs less than another.
  bool delays_prefill() const;
  // The memory that the jobs in kLoadingPrefix will hold once they have started.
  MemorySize LoadingSize() const;

  void Add(JobPtr job) { waiting_.push_back(std::move(job)); }
  // Counts a waiting job as running, once it has a sequence, a prefix or a place in a pass.
  void Promote(const JobPtr& job);

  // Starts the jobs whose prefixes have loaded, and admits those that should join the next pass.
  // `held` returns the size of all sequences. A side pass gives `max_rows`, which limits the rows
  // of all its prompts together.
  void Admit(const std::function<MemorySize()>& held, std::optional<size_t> max_rows);
  // Moves the youngest running job to the front of the waiting ones, and its sequence into the
  // prefix cache. Returns false if fewer than two jobs are running.
  bool PreemptYoungest();
  // Removes and returns the jobs in kEnded, and saves their sequences in the prefix cache.
  std::vector<JobPtr> TakeEnded();

 private:
  // Returns true if it stopped early because of the prefix cache's reads or writes.
  bool AdmitWaiting(const std::function<MemorySize()>& held, std::optional<size_t> max_rows);
  std::vector<size_t> Breakpoints(const Job& job) const;
  size_t LongestPrefix(const Job& job) const;
  // Gives `job` a sequence or a loading prefix. Returns false if there is no room, or it failed.
  // While the prefix cache is `busy`, it does not settle for a shorter prefix for lack of room.
  bool Start(Job& job, bool busy);
  // Returns false if there is no room to start `job` from `snapshot`.
  bool StartFrom(Job& job, Snapshot& snapshot);
  void StartIfLoaded(Job& job);
  // Moves the running jobs that are in kWaiting again to the front of the waiting ones.
  void Requeue();
  // Takes the sequence of `job`, if it has one, and with `save` puts it into the prefix cache.
  void Release(Job& job, bool save);

  const EngineOptions& options_;
  SequenceMemory& memory_;
  PrefixCache& prefixes_;
  HandoverQueue& handovers_;
  std::vector<JobPtr> running_;
  std::deque<JobPtr> waiting_;
  // How many jobs were running when one more did not fit. A prefill reads most of the model, so
  // the next admission waits until a quarter of them have ended.
  std::optional<size_t> running_when_full_;
  std::optional<Stopwatch> stalled_;  // The time for which jobs have waited for prefix files.
};

}  // namespace sluice
