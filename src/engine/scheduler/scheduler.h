#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>

#include "engine/scheduler/decode_batch_policy.h"
#include "engine/scheduler/held_memory.h"
#include "engine/scheduler/paused_passes.h"
#include "engine/scheduler/request_queue.h"
#include "engine/scheduler/running_batch.h"
#include "engine/speculative/drafting.h"

namespace sluice {

// Answers many requests at once, in shared passes. What each is told does not depend on the others.
// It must not outlive its engine, and nothing that it calls may call it, except Submit and Cancel.
class Scheduler {
 public:
  using Ticket = std::weak_ptr<Job>;

  explicit Scheduler(Engine& engine)
      : engine_(engine), memory_(engine), queue_(engine, memory_), drafting_(engine) {}

  // Throws Error if the request is invalid or could not fit even alone, beside the `answer_bytes`
  // that the caller will keep of the answer.
  void Check(const Request& request, uint64_t answer_bytes = 0) const;
  // Throws likewise. Otherwise Step calls `on_answer` once, whatever becomes of it.
  Ticket Submit(Request request, std::function<void(Answer)> on_answer);
  // It is answered by the next Step, with the tokens so far.
  static void Cancel(const Ticket& ticket);

  size_t running() const { return queue_.running().size(); }
  size_t waiting() const { return queue_.waiting().size(); }
  size_t passes() const { return passes_; }  // That have ended.
  bool idle() const { return running() + waiting() == 0; }

  // Works for a fraction of a second. Only loading weights takes longer, which `watcher` follows
  // and may stop.
  void Step(const Watcher& watcher = {});

  // The most positions that one text may have, by the model and by the budget, if its caller
  // holds `fixed_bytes`, and `position_bytes` for each position.
  size_t MaxPositions(uint64_t fixed_bytes = 0, uint64_t position_bytes = 0) const;
  // A HeldMemory that is made from this counts against the budget.
  const HeldMemory::Total& held() const { return memory_.held(); }

  // While idle: shares out the memory as for a prompt of that length, and reads nothing.
  void Plan(size_t prompt_tokens);
  // And reads the weights that then stay in memory, and answers requests that are cancelled
  // meanwhile. False if it was stopped.
  bool Load(size_t prompt_tokens, const Watcher& watcher);

  PrefixCache& prefixes() { return memory_.prefixes(); }

 private:
  using PassPtr = std::unique_ptr<RunningBatch>;

  void Deliver();
  void ResumePaused();
  void Pause();
  // Lets go of those that would crowd the waiting requests.
  void TrimPaused();
  // These two give null if there is nothing to do, or no room to do it.
  PassPtr StartMain(const Watcher& watcher);
  PassPtr StartSide();
  BatchPlan Available() const;
  bool Fit(BatchPlan& plan, size_t max_prompt_rows, const MemorySize& reserve);
  PassPtr Launch(const BatchPlan& plan, const Watcher& watcher);
  bool LoadWeights(const std::function<void()>& prepare, const Watcher& watcher);
  void Advance(PassPtr& pass);
  MemorySize Held() const;

  Engine& engine_;
  SequenceMemory memory_;
  RequestQueue queue_;
  Drafting drafting_;
  DecodeBatchPolicy decode_policy_;
  PassPtr main_;
  PassPtr side_;  // For those that would otherwise wait out a long main pass.
  PausedPasses paused_;
  size_t passes_ = 0;
  double side_credit_seconds_ = 0;
};

}  // namespace sluice
