#pragma once

namespace sluice::cli {

// From now on Ctrl-C ends the process at once, with status 130.
void ExitOnInterrupt();

// From now on SIGTERM is only counted.
void CountTerminations();
int Terminations();

// While one lives, the first Ctrl-C only asks to stop, so that the work can end in order.
class InterruptScope {
 public:
  InterruptScope();
  ~InterruptScope();
  InterruptScope(const InterruptScope&) = delete;
  InterruptScope& operator=(const InterruptScope&) = delete;

  static bool interrupted();
};

}  // namespace sluice::cli
