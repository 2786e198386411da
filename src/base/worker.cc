#include "base/worker.h"

namespace sluice {

Worker::~Worker() {
  Add(nullptr);
  thread_.join();
}

std::shared_future<void> Worker::Add(std::function<void()> task) {
  const MutexLock lock(mutex_);
  added_.notify_one();
  return tasks_.emplace_back(Task{std::move(task)}).done.get_future();
}

Worker::Task Worker::Next() {
  MutexLock lock(mutex_);
  while (tasks_.empty()) lock.Wait(added_);
  Task task = std::move(tasks_.front());
  tasks_.pop_front();
  return task;
}

void Worker::Serve() {
  for (Task task = Next(); task.work; task = Next()) {
    task.work();
    task.work = nullptr;
    task.done.set_value();
  }
}

}  // namespace sluice
