// Fork-join parallelism for compute on the CPU. One thread at a time may call Run, and not from
// within a task.
#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <functional>
#include <thread>
#include <vector>

namespace sluice {

class ThreadPool {
 public:
  // `worker` is below size(), and no two tasks that run at once share it.
  using Task = std::function<void(size_t index, size_t worker)>;

  // The calling thread counts as one of `threads`.
  explicit ThreadPool(size_t threads);
  ~ThreadPool();

  size_t size() const { return workers_.size() + 1; }

  // Runs task(0) ... task(count - 1), started in that order, and returns when all have ended.
  // If any threw, it throws one of those errors; later tasks may then not have run.
  void Run(size_t count, const Task& task);
  // Runs tasks as Run does, but any number of other threads may call it at any time. Workers take
  // these tasks before those of Run, which delays Run less than losing its cores to further threads
  // would.
  void RunErrand(size_t count, const std::function<void(size_t index)>& task);

 private:
  // The tasks of one call. The caller waits for tasks, not for workers, so a worker that wakes late
  // delays nobody.
  class Batch {
   public:
    void Open(size_t count, const Task& task);
    // Claims and runs one task. Returns false if none was left.
    bool RunOne(size_t worker);
    // Runs tasks on the calling thread, waits for the rest, and returns an error if a task threw.
    std::exception_ptr Finish();

    std::atomic<bool> taken = false;  // Whether a call of RunErrand is using this batch.

   private:
    // `task_` and `count_` are written only while no task is unclaimed or running.
    const Task* task_ = nullptr;
    size_t count_ = 0;
    alignas(64) std::atomic<int32_t> unclaimed_ = 0;
    alignas(64) std::atomic<int32_t> unfinished_ = 0;
    std::atomic<bool> failed_ = false;
    std::exception_ptr error_;  // Written by whichever task sets failed_.
  };

  void Work(size_t worker);
  void Wake();
  void Stop();

  std::vector<std::thread> workers_;
  Batch main_;
  // A call of RunErrand that finds all of these taken runs its tasks on its own thread.
  std::array<Batch, 8> side_batches_;
  // Workers sleep until this number changes.
  alignas(64) std::atomic<uint32_t> round_ = 0;
  std::atomic<bool> stopping_ = false;
};

}  // namespace sluice
