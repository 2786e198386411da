#include "engine/generation/reply_group.h"

#include <algorithm>
#include <utility>

#include "engine/generation/query_memory.h"

namespace sluice::api {

Usage& Usage::operator+=(const Usage& more) {
  prompt_tokens += more.prompt_tokens;
  cached_tokens += more.cached_tokens;
  answer_tokens += more.answer_tokens;
  reasoning_tokens += more.reasoning_tokens;
  drafted_tokens += more.drafted_tokens;
  accepted_tokens += more.accepted_tokens;
  return *this;
}

ReplyGroup::ReplyGroup(const TextProcessor& processor, Query query) : query_(std::move(query)) {
  for (const Opening& opening : query_.openings) {
    Settings settings = query_.settings;
    for (size_t i = 0; i < query_.replies_each; ++i, ++settings.sampling.seed) {
      replies_.emplace_back(processor, opening, settings);
    }
  }
}

void ReplyGroup::Check(const Scheduler& scheduler) {
  const uint64_t demanded = DemandedAnswerBytes(query_);
  for (size_t i = 0; i < replies_.size(); i += query_.replies_each) {
    const Request request = replies_[i].MakeRequest();
    scheduler.Check(request, demanded - request.prompt_result_bytes);
  }
}

void ReplyGroup::Submit(Scheduler& scheduler, const std::function<void(size_t, Request&)>& adjust,
                        std::function<void()> on_done) {
  Check(scheduler);
  on_done_ = std::move(on_done);
  answer_memory_.emplace(scheduler.held());
  const uint64_t group = scheduler.NewGroup();
  for (Reply& reply : replies_) {
    reply.on_progress = std::bind_front(&ReplyGroup::NoteProgress, this, tickets_.size());
    Request request = reply.MakeRequest();
    request.scope = query_.scope;
    request.group = group;
    adjust(tickets_.size(), request);
    tickets_.push_back(scheduler.Submit(
        std::move(request), [this, &reply](Answer answer) { Take(reply, std::move(answer)); }));
  }
}

void ReplyGroup::NoteProgress(size_t reply, std::span<const OutputDelta> deltas) {
  size_t text_bytes = 0;
  for (const OutputDelta& delta : deltas) text_bytes += delta.text.size();
  uint64_t bytes =
      std::max(answer_bytes(), kOutputBytes) + AnswerTokenBytes(query_.settings, text_bytes);
  // While the reply ran, the scheduler counted the scores of its prompt.
  if (const Reply& which = replies_[reply]; which.finished() && !which.prompt_scores().empty())
    bytes += PromptScoreBytes(which.opening(), query_.settings);
  answer_memory_->Resize(bytes);
  if (on_progress) on_progress(reply, deltas);
}

void ReplyGroup::Take(Reply& reply, Answer answer) {
  if (answer.error && !error_) {
    error_ = answer.error;
    Cancel();
  }
  reply.Finish(std::move(answer));
  if (++answered_ == replies_.size()) std::exchange(on_done_, nullptr)();
}

void ReplyGroup::Cancel() {
  for (const Scheduler::Ticket& ticket : tickets_) Scheduler::Cancel(ticket);
}

Usage ReplyGroup::usage() const {
  Usage usage;
  for (size_t i = 0; i < replies_.size(); ++i) {
    const Answer& answer = replies_[i].answer();
    const bool first = i % query_.replies_each == 0;
    usage += {first ? answer.prompt_tokens : 0,
              first ? answer.cached_tokens : 0,
              replies_[i].tokens().size(),
              replies_[i].reasoning_tokens(),
              answer.drafted_tokens,
              answer.accepted_tokens};
  }
  return usage;
}

}  // namespace sluice::api
