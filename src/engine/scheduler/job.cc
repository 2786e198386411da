#include "engine/scheduler/job.h"

#include <algorithm>
#include <utility>

namespace sluice {

Job::Job(Request request, std::function<void(Answer)> on_answer, Engine& engine,
         Acceptance& acceptance, HeldMemory::Total held)
    : request_(std::move(request)),
      on_answer_(std::move(on_answer)),
      engine_(engine),
      proposals_(acceptance),
      working_memory_(std::move(held)),
      tokens_(MarkedPrompt(request_.prompt, request_.images, engine.model().vocabulary,
                           request_.images.empty() ? 0 : engine.runner().vision().identity)),
      answer_{.prompt_tokens = tokens_.size()} {}

bool Job::takes_prefixes() const { return answering() ? gives_prefixes() : shares(); }

// The row after the last draft gives a token too.
size_t Job::room_for_drafts() const {
  if (!request_.use_drafts) return 0;
  const size_t answered = tokens_.size() - request_.prompt.size();
  return std::min(request_.max_tokens.value_or(SIZE_MAX) - answered - 1,
                  engine_.checkpoint().max_positions - tokens_.size());
}

void Job::GatherProposals() {
  Guarded([&] { proposals_.Gather(request_, tokens_, engine_.model().vocabulary); });
}

void Job::Begin(size_t cached_tokens) {
  if (phase_start_) return;
  phase_start_ = engine_.runner().Totals();
  answer_.cached_tokens = cached_tokens;
  working_memory_.Resize(WorkingBytes(request_));
}

void Job::NoteLoad(const PhaseStats& load) {
  if (!fresh() || answer_.load.seconds > 0) return;
  answer_.load = load;
  phase_start_ = engine_.runner().Totals();
}

void Job::OnLogits(size_t position, std::span<const float> logits) {
  Guarded([&] {
    if (request_.on_logits && position == heard_logits_)
      request_.on_logits(heard_logits_++, logits);
    if (position + 1 == tokens_.size()) Draw(logits);
  });
}

void Job::Draw(std::span<const float> logits) {
  const size_t position = tokens_.size();
  CheckLogits(logits, position);
  std::vector<float> adjusted(logits.begin(), logits.end());
  AdjustLogits(adjusted, tokens_, request_.prompt.size(), request_.sampling);
  if (request_.logits_processor) request_.logits_processor->Restrict(adjusted);
  const TokenId token = Sample(adjusted, position, request_.sampling);
  if (!answering()) {
    const PhaseStats now = engine_.runner().Totals();
    answer_.prefill = now - *std::exchange(phase_start_, now);
    request_.watcher.progress(Task::kPrompt, 1);
  }
  tokens_.push_back(token);
  proposals_.Score(token);
  if (request_.logits_processor) request_.logits_processor->Push(token);
  working_memory_.Resize(WorkingBytes(request_));
  if (request_.on_draw) request_.on_draw(token, logits);
  if (request_.on_token) request_.on_token(token);

  if (std::ranges::count(request_.stop_tokens, token) != 0 ||
      (request_.complete && request_.complete())) {
    End(Finish::kStop);
  } else if (tokens_.size() - request_.prompt.size() == request_.max_tokens ||
             position == engine_.checkpoint().max_positions) {
    End(Finish::kLength);
  }
}

// Routes come at the end of a pass, in which the answer may well have ended.
void Job::OnRoutes(size_t position, std::span<const uint32_t> experts) {
  if (position != heard_routes_ || answer_.error || !on_answer_) return;
  try {
    request_.on_routes(heard_routes_++, experts);
  } catch (const Error& error) {
    over_ = false;
    Fail(error);
  }
}

void Job::OnProgress(double positions_done) {
  if (answering()) return;
  const auto cached = static_cast<double>(answer_.cached_tokens);
  const double all = std::max(static_cast<double>(request_.prompt.size()) - cached, 1.0);
  const double fraction = std::clamp((positions_done - cached) / all, 0.0, 1.0);
  Guarded([&] { request_.watcher.progress(Task::kPrompt, fraction); });
}

void Job::NotePass(bool answering, size_t drafted, size_t accepted) {
  ++(answering ? decode_passes_ : prefill_passes_);
  answer_.drafted_tokens += drafted;
  answer_.accepted_tokens += accepted;
}

void Job::Fail(const Error& error) {
  if (over_) return;
  answer_.error = error;
  End(Finish::kFailed);
}

void Job::End(Finish finish) {
  if (std::exchange(over_, true)) return;
  answer_.finish = finish;
  if (phase_start_)
    (answering() ? answer_.decode : answer_.prefill) = engine_.runner().Totals() - *phase_start_;
}

void Job::Deliver() {
  // A paused pass may keep the job for much longer.
  request_.logits_processor.reset();
  working_memory_.Resize(0);
  answer_.prefill.passes = prefill_passes_;
  answer_.decode.passes = decode_passes_;
  answer_.tokens.assign(tokens_.begin() + std::ssize(request_.prompt), tokens_.end());
  if (const auto on_answer = std::exchange(on_answer_, nullptr)) on_answer(answer_);
}

void Job::Guarded(const std::function<void()>& work) {
  try {
    if (!over_) work();
  } catch (const Error& error) {
    Fail(error);
  }
}

}  // namespace sluice
