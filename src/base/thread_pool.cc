#include "base/thread_pool.h"

#include <limits>
#include <utility>

#include "base/error.h"
#include "base/stopwatch.h"

namespace sluice {
namespace {

// Bridges the gaps between the operations of one layer; in longer waits the readers need the core.
constexpr double kSpinSeconds = 100e-6;

// Leaves the core to its other hardware thread for a moment.
void Pause() {
#if defined(__x86_64__)
  for (int i = 0; i < 4; ++i) __builtin_ia32_pause();
#endif
}

template <typename T>
void AwaitChange(const std::atomic<T>& value, T old) {
  for (const Stopwatch watch; watch.seconds() < kSpinSeconds;) {
    if (value.load() != old) return;
    Pause();
  }
  value.wait(old);
}

}  // namespace

ThreadPool::ThreadPool(size_t threads) {
  SLUICE_CHECK(threads >= 1);
  try {
    for (size_t worker = 1; worker < threads; ++worker) {
      workers_.emplace_back([this, worker] { Work(worker); });
    }
  } catch (const std::system_error& error) {
    Stop();
    Fail(ErrorKind::kUsage, "cannot start {} threads: {}. Lower --threads.", threads, error.what());
  }
}

ThreadPool::~ThreadPool() { Stop(); }

void ThreadPool::Stop() {
  stopping_ = true;
  ++round_;
  round_.notify_all();
  for (std::thread& worker : workers_) worker.join();
}

void ThreadPool::Run(size_t count, const Task& task) {
  if (count <= 1 || workers_.empty()) {
    for (size_t index = 0; index < count; ++index) task(index, 0);
    return;
  }
  SLUICE_CHECK(count <= size_t{std::numeric_limits<int32_t>::max()});
  task_ = &task;
  count_ = count;
  unfinished_ = static_cast<int32_t>(count);
  unclaimed_ = static_cast<int32_t>(count);
  ++round_;
  round_.notify_all();
  Drain(0);
  while (const int32_t left = unfinished_.load()) AwaitChange(unfinished_, left);
  if (failed_.exchange(false)) std::rethrow_exception(std::exchange(error_, nullptr));
}

void ThreadPool::Work(size_t worker) {
  for (uint32_t seen = 0;;) {
    AwaitChange(round_, seen);
    seen = round_.load();
    if (stopping_) return;
    Drain(worker);
  }
}

void ThreadPool::Drain(size_t worker) {
  for (int32_t left = unclaimed_.load(); left > 0;) {
    if (!unclaimed_.compare_exchange_weak(left, left - 1)) continue;
    try {
      (*task_)(count_ - static_cast<size_t>(left), worker);
    } catch (...) {
      if (!failed_.exchange(true)) error_ = std::current_exception();
    }
    if (--unfinished_ == 0) unfinished_.notify_one();
    left = unclaimed_.load();
  }
}

}  // namespace sluice
