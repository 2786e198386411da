// Elapsed time and deadlines on the steady clock, in seconds.
#pragma once

#include <chrono>

namespace sluice {

class Stopwatch {
 public:
  // Returns the time since construction.
  double seconds() const { return std::chrono::duration<double>(Clock::now() - start_).count(); }

 private:
  using Clock = std::chrono::steady_clock;
  Clock::time_point start_ = Clock::now();
};

// Returns the deadline that is `seconds` from now.
inline std::chrono::steady_clock::time_point After(double seconds) {
  return std::chrono::steady_clock::now() +
         std::chrono::microseconds(static_cast<int64_t>(seconds * 1e6));
}

}  // namespace sluice
