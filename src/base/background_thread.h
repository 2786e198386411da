#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <future>
#include <thread>

#include "base/mutex.h"

namespace sluice {

// A thread that does tasks in the order given. It finishes them all before it ends.
class BackgroundThread {
 public:
  BackgroundThread() : thread_([this] { Serve(); }) {}
  ~BackgroundThread();

  // Ready once the task has been done and destroyed. It must not throw.
  std::shared_future<void> Add(std::function<void()> task);

 private:
  struct Task {
    std::function<void()> work;  // Empty: the last.
    std::promise<void> done;
  };

  void Serve();
  Task Next();

  Mutex mutex_;
  std::condition_variable added_;
  std::deque<Task> tasks_ SLUICE_GUARDED_BY(mutex_);
  std::thread thread_;
};

}  // namespace sluice
