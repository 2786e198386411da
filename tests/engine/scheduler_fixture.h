#pragma once

#include <gtest/gtest.h>

#include "engine/requests.h"

namespace sluice::test {

inline constexpr PrefixOptions kNoPrefixes = {.memory_bytes = 0, .disk_bytes = 0};

// Leaves the engine's sequences only so many bytes.
inline void LeaveRoom(MemoryBudget::Claim& claim, uint64_t bytes) {
  claim.Resize({claim.room().host - bytes});
}

class SchedulerTest : public testing::Test {
 protected:
  void Open(EngineOptions options) {
    options.threads = 2;
    scheduler_.emplace(engine_.emplace(Tiny(), std::move(options)));
  }

  Scheduler::Ticket Submit(Request request) {
    const size_t index = answers_.size();
    answers_.emplace_back();
    drawn_.push_back(0);
    request.on_token = [this, index](TokenId) { ++drawn_[index]; };
    return scheduler_->Submit(
        std::move(request), [this, index](Answer answer) { answers_[index] = std::move(answer); });
  }

  void RunUntil(const std::function<bool()>& done) {
    while (!done() && !scheduler_->idle()) scheduler_->Step();
  }
  void Run() {
    RunUntil([] { return false; });
  }

  Engine reference_{Tiny(), {.threads = 1}};
  std::optional<Engine> engine_;
  std::optional<Scheduler> scheduler_;
  std::vector<Answer> answers_;
  std::vector<size_t> drawn_;
};

}  // namespace sluice::test
