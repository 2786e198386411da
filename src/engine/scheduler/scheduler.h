// Continuous batching: answers many requests at once, in passes that they share. Each call of Step
// admits or preempts requests, starts a pass of prefill and decode rows if none is under way, and
// advances it a little. docs/internals/scheduling.md describes the policies.
#pragma once

#include "engine/engine.h"
#include "engine/scheduler/decode_batch_policy.h"
#include "engine/scheduler/paused_passes.h"
#include "engine/scheduler/request_queue.h"
#include "engine/scheduler/side_credit.h"
#include "engine/speculative/drafting.h"

namespace sluice {

// No request's answer depends on the others. Only the engine's thread may call a scheduler, and the
// callbacks that it runs may call only Submit and Cancel.
class Scheduler {
 public:
  using Ticket = std::weak_ptr<Job>;

  // Takes from `engine` the parts that it uses. The engine must outlive the scheduler.
  explicit Scheduler(Engine& engine);

  // Throws Error if the request is invalid or could not fit even alone, beside the `answer_bytes`
  // that the caller will keep of the answer.
  void Check(const Request& request, uint64_t answer_bytes = 0) const;
  // Throws what Check throws. Otherwise Step calls `on_answer` once, however the request ends.
  Ticket Submit(Request request, std::function<void(Answer)> on_answer);
  // Returns a number for Request::group that no earlier call has returned.
  uint64_t NewGroup() { return ++groups_; }
  // The next Step answers the request with the tokens so far.
  static void Cancel(const Ticket& ticket);

  size_t running() const { return std::min(queue_.running().size(), options_.max_sequences); }
  size_t waiting() const { return queue_.running().size() - running() + queue_.waiting().size(); }
  size_t passes() const { return passes_; }  // The passes that have ended.
  bool idle() const { return running() + waiting() == 0; }

  // Works for a fraction of a second, and never waits for a prefix file. Only loading weights takes
  // longer, which `watcher` follows and may stop.
  void Step(const Watcher& watcher = {});

  // The most positions that one sequence may have, by the model and by the budget, if its caller
  // holds `fixed_bytes`, and `position_bytes` for each position.
  size_t MaxPositions(uint64_t fixed_bytes = 0, uint64_t position_bytes = 0) const;
  // A HeldMemory that is made from this counts against the budget.
  const HeldMemory::Total& held() const { return memory_.held(); }

  // If the scheduler is idle, divides the memory as for a prompt of `prompt_tokens`. It reads no
  // weights, but waits for the prefix cache's reads and writes, since they hold memory.
  void Plan(size_t prompt_tokens);
  // Calls Plan, and reads the weights that then stay in memory. Requests that are cancelled
  // meanwhile are answered. Returns false if `watcher` stopped it.
  bool Load(size_t prompt_tokens, const Watcher& watcher);

  PrefixCache& prefixes() { return prefixes_; }

 private:
  struct ActivePass {
    PassPtr pass;
    std::optional<SideClass> side;  // Absent for a main pass.
    bool is_wide = false;           // Whether it has a job of a wide group.
    bool serves_young = false;      // Whether it has a job that has had few passes.
    bool interrupted = false;       // Whether a side pass has run between its steps.
    double seconds = 0;             // The time of its own steps.
  };

  // Answers the requests that have ended, and does the maintenance that is due between steps.
  void Deliver();
  // Makes a paused pass the main pass again, if a waiting request can use its rows.
  void ResumePaused();
  // Drops the paused passes whose memory the waiting requests need.
  void TrimPaused();
  // The next four methods start no pass if there is nothing to do, or no room to do it.
  void StartMain(const Watcher& watcher);
  // Starts a side pass before the next main pass, if that would be far longer.
  void StartAhead(const Watcher& watcher);
  // Starts a side pass between two steps of the latest active pass.
  void Interrupt();
  // Returns whether it started a pass. With `needs_prompt` it starts none for decode rows alone.
  bool StartSide(SideClass side, size_t max_rows, bool may_borrow, bool needs_prompt,
                 const Watcher& watcher);
  // Returns the memory that a long prefill leaves for the side passes of `decoders` sequences, and
  // with `for_arrivals` also for a short request.
  MemorySize SideReserve(size_t decoders, bool for_arrivals) const;
  // Returns a plan that has all jobs that are ready for a pass, and no rows yet.
  // With `short_side`, the prompts of groups do not wait for others that are about to be ready,
  // and long prompts are left out.
  BatchPlan ReadyJobs(bool short_side = false) const;
  // Gives `plan` the prompt rows and drafts that fit beside `reserve`. Returns false if no row
  // fits. It leaves the plan empty if all its rows must wait for the prefix cache to free memory.
  bool Fit(BatchPlan& plan, const MemorySize& reserve);
  // Brings the decoding sequences of `plan` to the GPU, and takes off it those that have a long
  // wait ahead. Returns false if there is no room.
  bool Swap(const BatchPlan& plan);
  // Makes `plan` the latest active pass. Returns false if it must wait, or `watcher` stopped it.
  bool Launch(const BatchPlan& plan, std::optional<SideClass> side, const Watcher& watcher);
  bool LoadWeights(const std::function<bool()>& prepare, const Watcher& watcher);
  // Takes one step of `pass`, and resets the pointer if the pass has ended or failed.
  // `interrupted` says that other passes have run between its steps.
  void Advance(PassPtr& pass, bool interrupted);
  // Advances the latest active pass, and accounts for its time.
  void AdvanceActive();
  // The size of all sequences.
  MemorySize Held() const;
  size_t max_pass_rows() const;

  const EngineOptions& options_;
  ModelRunner& runner_;
  StateMemory states_;
  PrefixCache prefixes_;
  SequenceMemory memory_;
  HandoverQueue handovers_{memory_, prefixes_};
  RequestQueue queue_{options_, memory_, prefixes_, handovers_};
  Drafting drafting_;
  DecodeBatchPolicy decode_policy_;
  // The passes under way. Each has interrupted the one before it, and only the last is advanced.
  std::vector<ActivePass> active_;
  SideCredit credit_;
  PausedPasses paused_;
  size_t passes_ = 0;
  uint64_t groups_ = 0;
};

}  // namespace sluice
