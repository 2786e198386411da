#include "engine/scheduler/scheduler.h"

#include <algorithm>

#include "base/bisect.h"
#include "base/rounding.h"
#include "base/stopwatch.h"

namespace sluice {
namespace {

// Of the time that a long pass takes, side passes get this much again.
constexpr double kSideShare = 1.0 / 3;

// A pass with more prompt rows takes several times as long as the decoders' own.
size_t MaxRowsToRideWith(size_t decoders) { return 16 + 4 * decoders; }

size_t PassRowCap(const Engine& engine) {
  return engine.options().pass_rows != 0 ? engine.options().pass_rows : SIZE_MAX;
}

}  // namespace

void Scheduler::Check(const Request& request, uint64_t answer_bytes) const {
  CheckRequest(request, engine_);
  if (!request.images.empty()) engine_.runner().vision();
  memory_.Require(request.prompt.size() + request.max_tokens.value_or(1) - 1, request.images,
                  WorkingBytes(request) + answer_bytes);
}

Scheduler::Ticket Scheduler::Submit(Request request, std::function<void(Answer)> on_answer) {
  Check(request);
  const auto job = std::make_shared<Job>(std::move(request), std::move(on_answer), engine_,
                                         drafting_.acceptance(), memory_.held());
  queue_.Add(job);
  return job;
}

void Scheduler::Cancel(const Ticket& ticket) {
  if (const JobPtr job = ticket.lock()) job->Cancel();
}

void Scheduler::Step(const Watcher& watcher) {
  Deliver();
  if (idle()) return;
  if (!main_ && !side_) {
    ResumePaused();
    if (!main_ && !paused_.Settle([this](PassPtr& pass) { Advance(pass); })) {
      TrimPaused();
      main_ = StartMain(watcher);
    }
    side_credit_seconds_ = 0;
  } else if (main_ && !side_ && main_->has_prompts() && main_->can_yield() &&
             side_credit_seconds_ > 0) {
    side_ = StartSide();
    if (!side_) side_credit_seconds_ = 0;
  }
  const Stopwatch watch;
  if (side_) {
    Advance(side_);
    side_credit_seconds_ -= watch.seconds();
  } else if (main_) {
    Advance(main_);
    side_credit_seconds_ += kSideShare * watch.seconds();
  }
  Deliver();
}

void Scheduler::Deliver() {
  if (side_) side_->DropUnwanted();
  if (main_ && main_->has_prompts() && !main_->wanted()) {
    if (!side_) Pause();
  } else if (main_) {
    main_->DropUnwanted();
  }
  for (const JobPtr& job : queue_.TakeEnded()) job->Deliver();
  memory_.prefixes().RemoveExpired();
  memory_.prefixes().Report();
}

void Scheduler::Pause() {
  PassPtr pass = std::move(main_);
  if (memory_.prefixes().enabled()) paused_.Add(std::move(pass));
}

void Scheduler::ResumePaused() {
  main_ = paused_.Resume([this](RunningBatch& pass) {
    const size_t before = running();
    for (const JobPtr& job : std::vector(queue_.waiting().begin(), queue_.waiting().end())) {
      if (running() < engine_.options().max_sequences && pass.Adopt(job)) queue_.Promote(job);
    }
    return running() > before;
  });
  if (main_) main_->DropUnwanted();
}

void Scheduler::TrimPaused() {
  paused_.DropHopeless();
  if (paused_.empty()) return;
  MemorySize wanted = memory_.PassSize(running());
  for (const JobPtr& job : queue_.waiting()) {
    const size_t positions = job->tokens().size();
    wanted = wanted + engine_.model().state.Size(engine_.backend(), positions) +
             memory_.PassSize(positions);
  }
  while (!memory_.FitsEasily(Held() + wanted) && paused_.DropOldest()) {
  }
}

BatchPlan Scheduler::Available() const {
  BatchPlan plan;
  for (const JobPtr& job : queue_.running()) {
    if (job->decoding()) plan.decoders.push_back(job);
    if (job->prompting()) plan.prompters.push_back(job);
  }
  return plan;
}

Scheduler::PassPtr Scheduler::StartMain(const Watcher& watcher) {
  queue_.Admit([this] { return Held(); }, std::nullopt);
  BatchPlan plan = Available();
  const size_t decoders = plan.decoders.size();
  if (decoders + plan.prompters.size() == 0) return nullptr;
  MemorySize reserve;
  if (std::min(plan.WantedRows(), PassRowCap(engine_)) > MaxRowsToRideWith(decoders)) {
    plan.decoders.clear();
    reserve =
        memory_.PassSize(decoders) + engine_.model().state.BlockSize(engine_.backend()) * decoders;
  }
  try {
    if (Fit(plan, PassRowCap(engine_), reserve)) return Launch(plan, watcher);
    if (paused_.DropOldest() || queue_.PreemptYoungest()) return nullptr;
    memory_.Require(queue_.running().front()->tokens().size(), {}, *memory_.held());
    Fail(ErrorKind::kMemory, "the memory budget has no room for this text. Raise --memory.");
  } catch (const Error& error) {
    plan.FailAll(error);
  }
  return nullptr;
}

Scheduler::PassPtr Scheduler::StartSide() {
  const auto short_rows = static_cast<size_t>(main_->rows_left() / 4);
  queue_.Admit([this] { return Held(); }, short_rows);
  BatchPlan plan = Available();
  if (plan.WantedRows() > short_rows) plan.prompters.clear();
  if (plan.decoders.empty() && plan.prompters.empty()) return nullptr;
  try {
    if (Fit(plan, PassRowCap(engine_), {})) return Launch(plan, {});
  } catch (const Error& error) {
    plan.FailAll(error);
  }
  return nullptr;
}

bool Scheduler::Fit(BatchPlan& plan, size_t max_prompt_rows, const MemorySize& reserve) {
  if (plan.prompters.empty() && !engine_.options().always_share && !decode_policy_.together()) {
    plan.decoders.resize(1);
  }
  const MemorySize held = Held() + reserve;
  const auto fits = [&](const BatchPlan& each) {
    return memory_.Fits(held + each.Size(memory_, engine_.model().vocabulary));
  };
  plan.drafts.assign(plan.decoders.size(), {});
  if (plan.prompters.empty() ? !fits(plan) : !plan.FitNodes(max_prompt_rows, fits)) return false;
  if (plan.decoders.empty()) return true;
  plan.drafts = drafting_.Choose(plan.decoders);
  while (!fits(plan)) {
    for (std::vector<TokenId>& drafts : plan.drafts) drafts.resize(drafts.size() / 2);
  }
  return true;
}

Scheduler::PassPtr Scheduler::Launch(const BatchPlan& plan, const Watcher& watcher) {
  const bool alone = !main_ && paused_.empty();
  const size_t rows = std::max({plan.rows(), main_ ? main_->rows() : 0, paused_.max_rows()});
  const auto prepare = [&] {
    memory_.Prepare(plan.Size(memory_, engine_.model().vocabulary), rows,
                    main_ || plan.nodes.empty());
  };
  const std::vector<JobPtr> jobs = plan.jobs();
  if (alone && std::ranges::any_of(jobs, &Job::fresh)) {
    const PhaseStats before = engine_.runner().Totals();
    if (!LoadWeights(prepare, watcher)) return nullptr;
    for (const JobPtr& job : jobs) job->NoteLoad(engine_.runner().Totals() - before);
  } else {
    prepare();
  }
  return std::make_unique<RunningBatch>(engine_, memory_, plan);
}

bool Scheduler::LoadWeights(const std::function<void()>& prepare, const Watcher& watcher) {
  prepare();
  if (!engine_.runner().Load(watcher)) return false;
  prepare();  // Loading has found the blocks' true sizes, and needs its buffers no more.
  return engine_.runner().Load(watcher);
}

void Scheduler::Advance(PassPtr& pass) {
  try {
    if (!pass->done()) pass->Step();
    if (!pass->done()) return;
    const auto [sequences, tokens, stats] = pass->Finish();
    ++passes_;
    if (!pass->has_prompts() && pass->wanted()) {
      drafting_.Note(pass->rows(), stats);
      decode_policy_.Note(sequences, tokens, stats);
    }
  } catch (const Error& error) {
    pass->FailAll(error);
  }
  pass.reset();
}

MemorySize Scheduler::Held() const {
  std::vector<const Sequence*> sequences;
  for (const JobPtr& job : queue_.running()) sequences.push_back(job->sequence.get());
  if (main_) main_->ListSequences(sequences);
  paused_.ListSequences(sequences);
  return memory_.SizeOf(sequences);
}

size_t Scheduler::MaxPositions(uint64_t fixed_bytes, uint64_t position_bytes) const {
  memory_.Require(1, {}, fixed_bytes + position_bytes);
  return LargestThatFits(engine_.checkpoint().max_positions, [&](size_t positions) {
    return memory_.CouldHold(positions, fixed_bytes + positions * position_bytes);
  });
}

void Scheduler::Plan(size_t prompt_tokens) {
  if (!idle() || main_ || side_ || !paused_.empty()) return;
  memory_.Require(prompt_tokens);
  const auto size = [&](size_t rows) {
    return engine_.model().state.Size(engine_.backend(), prompt_tokens) + memory_.PassSize(rows);
  };
  const size_t rows = RowsOfEqualPasses(prompt_tokens, PassRowCap(engine_),
                                        [&](size_t each) { return memory_.Fits(size(each)); });
  memory_.Prepare(size(rows), rows, /*decoding=*/false);
}

bool Scheduler::Load(size_t prompt_tokens, const Watcher& watcher) {
  Watcher delivering = watcher;
  delivering.progress = [&](Task task, double fraction_done) {
    Deliver();
    if (watcher.progress) watcher.progress(task, fraction_done);
  };
  return LoadWeights([&] { Plan(prompt_tokens); }, delivering);
}

}  // namespace sluice
