#pragma once

#include <thread>

#include "base/stopwatch.h"

namespace sluice {

// Waits awake for `done()`, long enough to bridge the gaps within a layer: waking a core takes as
// long as a small product. False if it is time to sleep instead.
template <typename Done>
bool SpinUntil(const Done& done) {
#if defined(__aarch64__) || defined(__APPLE__)
  // These share one budget of power and heat, which a waiting core would take from the others.
  constexpr double kSpinSeconds = 0;
#else
  constexpr double kSpinSeconds = 2e-3;
#endif
  for (const Stopwatch watch; !done();) {
    if (watch.seconds() >= kSpinSeconds) return false;
      // Leaves the core to its other hardware thread, and then to any thread that is waiting for
      // it.
#if defined(__x86_64__)
    for (int i = 0; i < 16; ++i) __builtin_ia32_pause();
#endif
    std::this_thread::yield();
  }
  return true;
}

}  // namespace sluice
