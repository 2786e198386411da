// How the commands react to Ctrl-C and SIGTERM.
#pragma once

#include <optional>

#include "os/stay_awake.h"

namespace sluice::cli {

// From now on Ctrl-C ends the process at once with status 130, except in an InterruptScope.
void ExitOnInterrupt();

// From now on SIGTERM does not end the process. It only raises the count that Terminations returns.
void CountTerminations();
int Terminations();

// While an InterruptScope lives, the first Ctrl-C only sets interrupted(), so that the work can end
// in order. The second ends the process. Scopes must not nest. Any thread may call interrupted().
class InterruptScope {
 public:
  // The work in a scope is usually long, so a Mac is kept awake for it. A scope that mostly waits
  // for the user allows sleep.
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
