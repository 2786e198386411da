#include "engine/scheduler.h"

#include <algorithm>

#include "base/bisect.h"
#include "base/rounding.h"
#include "base/stopwatch.h"

namespace sluice {
namespace {

// Of the time that a long pass takes, side passes get this much again.
constexpr double kSideShare = 1.0 / 3;

// A pass with more prompt rows takes several times as long as the decoders' own.
size_t MostRowsToRideWith(size_t decoders) { return 16 + 4 * decoders; }

size_t PassRowCap(const Engine& engine) {
  return engine.options().pass_rows != 0 ? engine.options().pass_rows : SIZE_MAX;
}

}  // namespace

void Scheduler::Check(const Request& request, uint64_t answer_bytes) const {
  CheckRequest(request, engine_);
  if (!request.pictures.empty()) engine_.vision();
  room_.Require(request.prompt.size() + request.max_tokens.value_or(1) - 1, request.pictures,
                WorkingBytes(request) + answer_bytes);
}

Scheduler::Ticket Scheduler::Submit(Request request, std::function<void(Answer)> on_answer) {
  Check(request);
  const auto job = std::make_shared<Job>(std::move(request), std::move(on_answer), engine_,
                                         drafting_.acceptance(), room_.held());
  roster_.Add(job);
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
  for (const JobPtr& job : roster_.TakeEnded()) job->Deliver();
  room_.prefixes().RemoveExpired();
  room_.prefixes().Report();
}

void Scheduler::Pause() {
  PassPtr pass = std::move(main_);
  if (room_.prefixes().enabled()) paused_.Add(std::move(pass));
}

void Scheduler::ResumePaused() {
  main_ = paused_.Resume([this](SharedPass& pass) {
    const size_t before = running();
    for (const JobPtr& job : std::vector(roster_.waiting().begin(), roster_.waiting().end())) {
      if (running() < engine_.options().max_sequences && pass.Adopt(job)) roster_.Promote(job);
    }
    return running() > before;
  });
  if (main_) main_->DropUnwanted();
}

void Scheduler::TrimPaused() {
  paused_.DropHopeless();
  if (paused_.empty()) return;
  MemorySize wanted = room_.PassSize(running());
  for (const JobPtr& job : roster_.waiting()) {
    const size_t positions = job->tokens().size();
    wanted = wanted + engine_.model().state.Size(engine_.backend(), positions) +
             room_.PassSize(positions);
  }
  while (!room_.FitsEasily(Held() + wanted) && paused_.DropOldest()) {
  }
}

Lineup Scheduler::Available() const {
  Lineup lineup;
  for (const JobPtr& job : roster_.running()) {
    if (job->decoding()) lineup.decoders.push_back(job);
    if (job->prompting()) lineup.prompters.push_back(job);
  }
  return lineup;
}

Scheduler::PassPtr Scheduler::StartMain(const Watcher& watcher) {
  roster_.Admit([this] { return Held(); }, std::nullopt);
  Lineup lineup = Available();
  const size_t decoders = lineup.decoders.size();
  if (decoders + lineup.prompters.size() == 0) return nullptr;
  MemorySize reserve;
  if (std::min(lineup.WantedRows(), PassRowCap(engine_)) > MostRowsToRideWith(decoders)) {
    lineup.decoders.clear();
    reserve =
        room_.PassSize(decoders) + engine_.model().state.BlockSize(engine_.backend()) * decoders;
  }
  try {
    if (Fit(lineup, PassRowCap(engine_), reserve)) return Launch(lineup, watcher);
    if (paused_.DropOldest() || roster_.ParkYoungest()) return nullptr;
    room_.Require(roster_.running().front()->tokens().size(), {}, *room_.held());
    Fail(ErrorKind::kMemory, "the memory budget has no room for this text. Raise --memory.");
  } catch (const Error& error) {
    lineup.FailAll(error);
  }
  return nullptr;
}

Scheduler::PassPtr Scheduler::StartSide() {
  const auto short_rows = static_cast<size_t>(main_->rows_left() / 4);
  roster_.Admit([this] { return Held(); }, short_rows);
  Lineup lineup = Available();
  if (lineup.WantedRows() > short_rows) lineup.prompters.clear();
  if (lineup.decoders.empty() && lineup.prompters.empty()) return nullptr;
  try {
    if (Fit(lineup, PassRowCap(engine_), {})) return Launch(lineup, {});
  } catch (const Error& error) {
    lineup.FailAll(error);
  }
  return nullptr;
}

bool Scheduler::Fit(Lineup& lineup, size_t most_prompt_rows, const MemorySize& reserve) {
  if (lineup.prompters.empty() && !engine_.options().always_share && !turns_.together()) {
    lineup.decoders.resize(1);
  }
  const MemorySize held = Held() + reserve;
  const auto fits = [&](const Lineup& each) {
    return room_.Fits(held + each.Size(room_, engine_.model().vocabulary));
  };
  lineup.drafts.assign(lineup.decoders.size(), {});
  if (lineup.prompters.empty() ? !fits(lineup) : !lineup.FitLegs(most_prompt_rows, fits))
    return false;
  if (lineup.decoders.empty()) return true;
  lineup.drafts = drafting_.Choose(lineup.decoders);
  while (!fits(lineup)) {
    for (std::vector<TokenId>& drafts : lineup.drafts) drafts.resize(drafts.size() / 2);
  }
  return true;
}

Scheduler::PassPtr Scheduler::Launch(const Lineup& lineup, const Watcher& watcher) {
  const bool alone = !main_ && paused_.empty();
  const size_t rows = std::max({lineup.rows(), main_ ? main_->rows() : 0, paused_.most_rows()});
  const auto prepare = [&] {
    room_.Prepare(lineup.Size(room_, engine_.model().vocabulary), rows,
                  main_ || lineup.legs.empty());
  };
  const std::vector<JobPtr> jobs = lineup.jobs();
  if (alone && std::ranges::any_of(jobs, &Job::fresh)) {
    const PhaseStats before = engine_.Totals();
    if (!LoadWeights(prepare, watcher)) return nullptr;
    for (const JobPtr& job : jobs) job->NoteLoad(engine_.Totals() - before);
  } else {
    prepare();
  }
  return std::make_unique<SharedPass>(engine_, room_, lineup);
}

bool Scheduler::LoadWeights(const std::function<void()>& prepare, const Watcher& watcher) {
  prepare();
  if (!engine_.Load(watcher)) return false;
  prepare();  // Loading has found the blocks' true sizes, and needs its buffers no more.
  return engine_.Load(watcher);
}

void Scheduler::Advance(PassPtr& pass) {
  try {
    if (!pass->done()) pass->Step();
    if (!pass->done()) return;
    const auto [texts, tokens, stats] = pass->Finish();
    ++passes_;
    if (!pass->has_prompts() && pass->wanted()) {
      drafting_.Note(pass->rows(), stats);
      turns_.Note(texts, tokens, stats);
    }
  } catch (const Error& error) {
    pass->FailAll(error);
  }
  pass.reset();
}

MemorySize Scheduler::Held() const {
  std::vector<const Sequence*> sequences;
  for (const JobPtr& job : roster_.running()) sequences.push_back(job->sequence.get());
  if (main_) main_->ListSequences(sequences);
  paused_.ListSequences(sequences);
  return room_.SizeOf(sequences);
}

size_t Scheduler::MostPositions(uint64_t fixed_bytes, uint64_t position_bytes) const {
  room_.Require(1, {}, fixed_bytes + position_bytes);
  return LargestThatFits(engine_.checkpoint().max_positions, [&](size_t positions) {
    return room_.CouldHold(positions, fixed_bytes + positions * position_bytes);
  });
}

void Scheduler::Plan(size_t prompt_tokens) {
  if (!idle() || main_ || side_ || !paused_.empty()) return;
  room_.Require(prompt_tokens);
  const auto size = [&](size_t rows) {
    return engine_.model().state.Size(engine_.backend(), prompt_tokens) + room_.PassSize(rows);
  };
  const size_t rows = RowsOfEqualPasses(prompt_tokens, PassRowCap(engine_),
                                        [&](size_t each) { return room_.Fits(size(each)); });
  room_.Prepare(size(rows), rows, /*decoding=*/false);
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
