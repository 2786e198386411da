// A thread that runs tasks one at a time, in the order given. Any thread may add tasks. The
// destructor waits until all of them have run.
#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <future>
#include <thread>

#include "base/mutex.h"

namespace sluice {

class BackgroundThread {
 public:
  BackgroundThread() : thread_([this] { Serve(); }) {}
  ~BackgroundThread();

  // Queues `task`, which must not throw. The future is ready once it has run and been destroyed.
  std::shared_future<void> Add(std::function<void()> task);

 private:
  struct Task {
    std::function<void()> work;  // An empty function tells the thread to end.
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
