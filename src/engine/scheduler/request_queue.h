// The waiting and the running requests of continuous batching. The queue admits the requests of a
// group in the order of their arrival, and is fair among groups. It starts each request from its
// longest cached prefix, and preempts one when the running sequences outgrow the memory budget.
#pragma once

#include "engine/scheduler/group_shares.h"
#include "engine/scheduler/handover_queue.h"

namespace sluice {

// What a side pass takes.
struct SideLimit {
  size_t max_rows = 0;      // The limit on the rows of all its prompts together.
  bool takes_wide = false;  // Whether the jobs of wide groups may join.
  // Whether a longer pass is under way, during which a long prompt could not be admitted anyway.
  bool interrupts = false;
};

class RequestQueue {
 public:
  // All four arguments must outlive the queue.
  RequestQueue(const EngineOptions& options, SequenceMemory& memory, PrefixCache& prefixes,
               HandoverQueue& handovers)
      : options_(options), memory_(memory), prefixes_(prefixes), handovers_(handovers) {}

  // The admitted jobs, the oldest first. Among them are those whose prefix is still loading, and
  // those that have given their place to another group.
  const std::vector<JobPtr>& running() const { return running_; }
  const std::deque<JobPtr>& waiting() const { return waiting_; }
  GroupShares Shares() const { return {running_, waiting_, options_.max_sequences}; }
  // Returns the rows of the longest prompt that is admitted, or that is the next of its group.
  size_t LongestPromptRows() const;
  // Whether prompts should stay out of the next pass, because more of them are about to be ready.
  // A prefill reads most of the model, so a short wait for prefix files costs less than another.
  bool delays_prefill() const;
  // The memory that the jobs in kLoadingPrefix will hold once they have started.
  MemorySize LoadingSize() const;

  void Add(JobPtr job) { waiting_.push_back(std::move(job)); }
  // Counts a waiting job as running, once it has a sequence, a prefix or a place in a pass.
  void Promote(const JobPtr& job);

  // Starts the jobs whose prefixes have loaded, and admits those that should join the next pass.
  // `held` returns the size of all sequences. A side pass gives its `limit`.
  void Admit(const std::function<MemorySize()>& held, const std::optional<SideLimit>& limit);
  // Moves the youngest job of the largest group to the front of the waiting ones, and its
  // sequence into the prefix cache. Returns false if fewer than two jobs are running. No pass may
  // be under way.
  bool PreemptYoungest();
  // Removes and returns the jobs in kEnded, and saves their sequences in the prefix cache.
  std::vector<JobPtr> TakeEnded();

 private:
  // The state of one call of Admit.
  struct Admission {
    const std::function<MemorySize()>& held;
    std::optional<SideLimit> limit;
    GroupShares shares;
    std::vector<Prompt> prompts;  // Those that the pass has so far.
    size_t rows = 0;
  };
  // After kSkipped other groups may still be admitted. kStalled is due to the prefix cache's reads
  // or writes.
  enum class Verdict { kAdmitted, kSkipped, kStopped, kStalled };

  // Returns true if it stopped early because of the prefix cache's reads or writes.
  bool AdmitWaiting(const std::function<MemorySize()>& held, const std::optional<SideLimit>& limit);
  // Whether `job` may be admitted although refused_ has not been.
  bool MayOvertake(Job& job, const GroupShares& shares, bool interrupts) const;
  Verdict TryToAdmit(const JobPtr& job, Admission& admission);
  // Deals with a job that has no room. It would add `own_size` to the memory in use.
  Verdict Refuse(const JobPtr& job, const Admission& admission, const MemorySize& own_size);
  void NoteRefused(const JobPtr& job);
  Breakpoints ChooseBreakpoints(const Job& job);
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
  // The oldest waiting job that found no room, and how many jobs have been admitted since.
  std::weak_ptr<Job> refused_;
  size_t overtakes_ = 0;
  size_t admitted_over_cap_ = 0;      // Since the prefix cache last was within its cap.
  std::optional<Stopwatch> stalled_;  // The time for which jobs have waited for prefix files.
};

}  // namespace sluice
