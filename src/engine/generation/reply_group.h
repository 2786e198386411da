#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "engine/generation/reply.h"
#include "engine/scheduler/scheduler.h"

namespace sluice::api {

struct Usage {
  size_t prompt_tokens = 0;  // Each opening counts once.
  size_t cached_tokens = 0;  // Of those.
  size_t answer_tokens = 0;
  size_t reasoning_tokens = 0;  // Of those.
  size_t drafted_tokens = 0;
  size_t accepted_tokens = 0;

  Usage& operator+=(const Usage& more);
};

// All the replies to one query. The first to fail ends the others. Their memory counts against the
// budget for as long as the exchange lives. The lexicon must outlive it, and
// once it is submitted it must live until it is done, or its scheduler is gone.
class ReplyGroup {
 public:
  // These three throw Error if the query can never be answered.
  ReplyGroup(const TextProcessor& processor, Query query);
  void Check(const Scheduler& scheduler);
  // `adjust` may change each reply's request. `on_done` may destroy the exchange.
  void Submit(Scheduler& scheduler, const std::function<void(size_t reply, Request&)>& adjust,
              std::function<void()> on_done);

  void Cancel();

  // As Reply's. May be left empty.
  std::function<void(size_t reply, std::span<const OutputDelta>)> on_progress;

  const Query& query() const { return query_; }
  // By opening, then by seed.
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
