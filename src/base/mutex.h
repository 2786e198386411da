// A mutex and a scoped lock whose use clang checks at compile time (-Wthread-safety).
#pragma once

#include <chrono>
#include <condition_variable>
#include <mutex>

#if defined(__clang__)
#define SLUICE_LOCKING(x) __attribute__((x))
#else
#define SLUICE_LOCKING(x)
#endif
#define SLUICE_GUARDED_BY(mutex) SLUICE_LOCKING(guarded_by(mutex))
#define SLUICE_REQUIRES(mutex) SLUICE_LOCKING(requires_capability(mutex))

namespace sluice {

class SLUICE_LOCKING(capability("mutex")) Mutex {
 private:
  friend class MutexLock;
  std::mutex mutex_;
};

class SLUICE_LOCKING(scoped_lockable) MutexLock {
 public:
  explicit MutexLock(Mutex& mutex) SLUICE_LOCKING(acquire_capability(mutex))
      : lock_(mutex.mutex_) {}
  ~MutexLock() SLUICE_LOCKING(release_capability()) = default;

  void Wait(std::condition_variable& condition) { condition.wait(lock_); }
  // Returns false once `deadline` has passed.
  bool WaitUntil(std::condition_variable& condition,
                 std::chrono::steady_clock::time_point deadline) {
    return condition.wait_until(lock_, deadline) == std::cv_status::no_timeout;
  }

 private:
  std::unique_lock<std::mutex> lock_;
};

}  // namespace sluice
