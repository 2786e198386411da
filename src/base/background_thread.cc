#include "base/background_thread.h"

namespace sluice {

BackgroundThread::~BackgroundThread() {
  Add(nullptr);
  thread_.join();
}

std::shared_future<void> BackgroundThread::Add(std::function<void()> task) {
  const MutexLock lock(mutex_);
  added_.notify_one();
  return tasks_.emplace_back(Task{std::move(task)}).done.get_future();
}

BackgroundThread::Task BackgroundThread::Next() {
  MutexLock lock(mutex_);
  while (tasks_.empty()) lock.Wait(added_);
  Task task = std::move(tasks_.front());
  tasks_.pop_front();
  return task;
}

void BackgroundThread::Serve() {
  for (Task task = Next(); task.work; task = Next()) {
    task.work();
    task.work = nullptr;
    task.done.set_value();
  }
}

}  // namespace sluice
