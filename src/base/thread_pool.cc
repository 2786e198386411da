#include "base/thread_pool.h"

#include <algorithm>
#include <limits>
#include <utility>

#include "base/error.h"
#include "base/spin.h"

namespace sluice {
namespace {

template <typename T>
void AwaitChange(const std::atomic<T>& value, T old) {
  if (!SpinUntil([&] { return value.load() != old; })) value.wait(old);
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

void ThreadPool::Wake() {
  ++round_;
  round_.notify_all();
}

void ThreadPool::Stop() {
  stopping_ = true;
  Wake();
  for (std::thread& worker : workers_) worker.join();
}

void ThreadPool::Run(size_t count, const Task& task) {
  if (count <= 1 || workers_.empty()) {
    for (size_t index = 0; index < count; ++index) task(index, 0);
    return;
  }
  main_.Open(count, task);
  Wake();
  if (const std::exception_ptr error = main_.Finish()) std::rethrow_exception(error);
}

void ThreadPool::RunErrand(size_t count, const std::function<void(size_t)>& task) {
  for (Batch& batch : side_batches_) {
    if (count <= 1 || batch.taken.exchange(true)) continue;
    const Task on_any_worker = [&](size_t index, size_t) { task(index); };
    batch.Open(count, on_any_worker);
    Wake();
    const std::exception_ptr error = batch.Finish();
    batch.taken = false;
    if (error) std::rethrow_exception(error);
    return;
  }
  for (size_t index = 0; index < count; ++index) task(index);
}

void ThreadPool::Work(size_t worker) {
  const auto run_one = [worker](Batch& batch) { return batch.RunOne(worker); };
  for (uint32_t seen = 0;;) {
    AwaitChange(round_, seen);
    seen = round_.load();
    if (stopping_) return;
    while (std::ranges::any_of(side_batches_, run_one) || run_one(main_)) {
    }
  }
}

void ThreadPool::Batch::Open(size_t count, const Task& task) {
  SLUICE_CHECK(count <= size_t{std::numeric_limits<int32_t>::max()});
  task_ = &task;
  count_ = count;
  unfinished_ = static_cast<int32_t>(count);
  unclaimed_ = static_cast<int32_t>(count);
}

bool ThreadPool::Batch::RunOne(size_t worker) {
  int32_t left = unclaimed_.load();
  while (left > 0 && !unclaimed_.compare_exchange_weak(left, left - 1)) {
  }
  if (left == 0) return false;
  try {
    (*task_)(count_ - static_cast<size_t>(left), worker);
  } catch (...) {
    if (!failed_.exchange(true)) error_ = std::current_exception();
  }
  if (--unfinished_ == 0) unfinished_.notify_one();
  return true;
}

std::exception_ptr ThreadPool::Batch::Finish() {
  while (RunOne(0)) {
  }
  while (const int32_t left = unfinished_.load()) AwaitChange(unfinished_, left);
  return failed_.exchange(false) ? std::exchange(error_, nullptr) : nullptr;
}

}  // namespace sluice
