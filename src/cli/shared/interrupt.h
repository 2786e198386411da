#pragma once

#include <optional>

#include "os/stay_awake.h"

namespace sluice::cli {

// From now on Ctrl-C ends the process at once, with status 130.
void ExitOnInterrupt();

// From now on SIGTERM is only counted.
void CountTerminations();
int Terminations();

// While one lives, the first Ctrl-C only asks to stop, so that the work can end in order.
class InterruptScope {
 public:
  // Such work is long, so a Mac stays awake for it, unless the scope mostly waits for a user.
  enum class IdleSleep { kPrevented, kAllowed };

  explicit InterruptScope(IdleSleep sleep = IdleSleep::kPrevented);
  ~InterruptScope();
  InterruptScope(const InterruptScope&) = delete;
  InterruptScope& operator=(const InterruptScope&) = delete;

  static bool interrupted();

 private:
  std::optional<StayAwake> awake_;
};

}  // namespace sluice::cli
