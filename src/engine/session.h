// A Scheduler for a caller that has one request at a time, and waits for its answer.
#pragma once

#include "engine/scheduler/scheduler.h"

namespace sluice {

class Session {
 public:
  explicit Session(Engine& engine) : scheduler_(engine) {}

  Scheduler& scheduler() { return scheduler_; }

  // Throws Error, before any work if the request is invalid or cannot fit. An error after the first
  // token is returned instead, beside the tokens, which may have taken hours. After an error or an
  // interruption the session takes further requests.
  Answer Generate(const Request& request);

 private:
  Scheduler scheduler_;
};

}  // namespace sluice
