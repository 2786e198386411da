// All the replies to one query: one for each prompt and each of its `n` choices. The group submits
// them to the scheduler together, and the first to fail ends the others.
#pragma once

#include <deque>
#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "engine/generation/reply.h"
#include "engine/scheduler/scheduler.h"

namespace sluice::api {

struct Usage {
  size_t prompt_tokens = 0;  // Each prompt counts once, however many replies it has.
  size_t cached_tokens = 0;  // The prompt tokens that were already computed.
  size_t answer_tokens = 0;
  size_t reasoning_tokens = 0;  // The answer tokens that belong to the reasoning.
  // Speculative decoding: the tokens that were drafted, and those of them that were accepted.
  size_t drafted_tokens = 0;
  size_t accepted_tokens = 0;

  Usage& operator+=(const Usage& more);
};

// The replies' memory counts against the budget for as long as the group lives. `processor` must
// outlive it. Once it is submitted, it must live until it is done or its scheduler is gone, and
// only the engine's thread may use it until then.
class ReplyGroup {
 public:
  // The constructor, Check and Submit throw Error if the query can never be answered.
  ReplyGroup(const TextProcessor& processor, Query query);
  void Check(const Scheduler& scheduler);
  // `adjust` may change each reply's request. `on_done` is called when the last reply has ended,
  // and may destroy the group.
  void Submit(Scheduler& scheduler, const std::function<void(size_t reply, Request&)>& adjust,
              std::function<void()> on_done);

  void Cancel();

  // Called as Reply::on_progress is, with the reply's index. It may be left empty.
  std::function<void(size_t reply, std::span<const OutputDelta>)> on_progress;

  const Query& query() const { return query_; }
  // The replies are ordered by opening, and then by seed.
  const std::deque<Reply>& replies() const { return replies_; }
  const std::optional<Error>& error() const { return error_; }
  Usage usage() const;
  uint64_t answer_bytes() const { return answer_memory_ ? answer_memory_->bytes() : 0; }

 private:
  void NoteProgress(size_t reply, std::span<const OutputDelta> deltas);
  void Take(Reply& reply, Answer answer);

  Query query_;
  std::deque<Reply> replies_;
  std::vector<Scheduler::Ticket> tickets_;
  std::optional<HeldMemory> answer_memory_;
  size_t answered_ = 0;
  std::optional<Error> error_;
  std::function<void()> on_done_;
};

}  // namespace sluice::api
