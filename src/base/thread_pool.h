#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <functional>
#include <thread>
#include <vector>

namespace sluice {

// Fork-join parallelism for compute. One thread at a time may call Run, and not from a task.
class ThreadPool {
 public:
  // `worker` is below size(), and no two tasks that run at once share it.
  using Task = std::function<void(size_t index, size_t worker)>;

  // The calling thread counts as one of `threads`.
  explicit ThreadPool(size_t threads);
  ~ThreadPool();
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;

  size_t size() const { return workers_.size() + 1; }

  // Runs task(0) ... task(count - 1), started in that order, and returns when all have ended.
  // If any threw, it throws one of those errors; later tasks may then not have run.
  void Run(size_t count, const Task& task);

 private:
  void Work(size_t worker);
  void Drain(size_t worker);
  void Stop();

  std::vector<std::thread> workers_;
  // Written only while no task is unclaimed or running.
  const Task* task_ = nullptr;
  size_t count_ = 0;
  // Run waits for tasks, not for workers, so a worker that wakes late delays nobody.
  alignas(64) std::atomic<int32_t> unclaimed_ = 0;
  alignas(64) std::atomic<int32_t> unfinished_ = 0;
  alignas(64) std::atomic<uint32_t> round_ = 0;
  std::atomic<bool> failed_ = false;
  std::exception_ptr error_;  // Written by whichever task sets failed_.
  std::atomic<bool> stopping_ = false;
};

}  // namespace sluice
