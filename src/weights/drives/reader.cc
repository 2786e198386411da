#include "weights/drives/reader.h"

#include <atomic>
#include <condition_variable>
#include <deque>
#include <thread>

#include "base/mutex.h"
#include "base/spin.h"
#include "base/stopwatch.h"
#include "os/system.h"

namespace sluice {
namespace {

constexpr double kWatchSeconds = 0.05;

}  // namespace

// The state that the I/O threads share. Each holds a reference to it, so a thread that hangs can
// outlive the reader.
class Reader::IoThreads : public std::enable_shared_from_this<IoThreads> {
 public:
  IoThreads(const IoTimeouts& timeouts, std::shared_ptr<ThreadPool> helpers)
      : scheduler(timeouts), timeouts_(timeouts), helpers_(std::move(helpers)) {}

  // Takes all jobs that the scheduler has ready, and sees that a thread comes for them.
  void Dispatch() SLUICE_REQUIRES(mutex) {
    TakeReadyJobs();
    WakeUpTo(1);
  }

  // Returns whether all were good. It runs on the thread that uses the reader, so no call of Watch
  // comes in between.
  bool RunDeferredChecks(const std::shared_ptr<ReadRequest>& request,
                         const std::optional<DeliveredChunks>& delivered) {
    std::vector<ReadScheduler::DeferredCheck> checks;
    {
      const MutexLock lock(mutex);
      checks = ReadScheduler::DeferredChecks(*request);
    }
    bool all_good = true;
    for (const ReadScheduler::DeferredCheck& check : checks) {
      const ChunkSet good = delivered ? delivered->GoodOf(check.job) : 0;
      const ReadOutcome outcome = CheckChunks(check.job, check.job.chunks & ~good, helpers_.get());
      const MutexLock lock(mutex);
      scheduler.Checked(request, check, outcome);
      Dispatch();
      all_good &= outcome.bad == 0;
    }
    return all_good;
  }

  void Stop() {
    MutexLock lock(mutex);
    stopping_ = true;
    unfinished_ -= std::exchange(jobs_, {}).size();
    queued_.notify_all();
    const auto deadline = After(timeouts_.hang_seconds / 4);
    while (unfinished_ > 0 && lock.WaitUntil(ended, deadline)) {
    }
    if (unfinished_ == 0) return;
    for (std::thread& thread : std::exchange(threads_, {})) thread.detach();
  }

  // Call it after Stop, when no thread can add another.
  void Join() {
    for (std::thread& thread : threads_) thread.join();
  }

  const Stopwatch clock;
  Mutex mutex;
  std::condition_variable ended;
  ReadScheduler scheduler SLUICE_GUARDED_BY(mutex);
  // Whether AwaitAny should return. It is changed only under the mutex.
  std::atomic<bool> signaled = false;

 private:
  void TakeReadyJobs() SLUICE_REQUIRES(mutex) {
    while (!stopping_) {
      std::optional<ReadJob> job = scheduler.NextJob(clock.seconds());
      if (!job) return;
      jobs_.push_back(std::move(*job));
      if (++unfinished_ > threads_.size()) AddThread();
    }
  }

  // Waking a thread can take tens of microseconds, which the pass must not spend for every job. So
  // it wakes one, and each thread that takes a job wakes two more.
  void WakeUpTo(size_t count) SLUICE_REQUIRES(mutex) {
    for (; waking_ < std::min({count, jobs_.size(), sleeping_}); ++waking_) queued_.notify_one();
  }

  void AddThread() SLUICE_REQUIRES(mutex) {
    try {
      threads_.emplace_back([self = shared_from_this()] { self->Work(); });
    } catch (const std::system_error&) {
      // Fewer threads are only slower.
      if (threads_.empty()) throw;
    }
  }

  std::optional<ReadJob> AwaitJob() {
    MutexLock lock(mutex);
    while (!stopping_ && jobs_.empty()) {
      ++sleeping_;
      lock.Wait(queued_);
      --sleeping_;
      waking_ -= std::min<size_t>(waking_, 1);
    }
    if (stopping_) return std::nullopt;
    ReadJob job = std::move(jobs_.front());
    jobs_.pop_front();
    WakeUpTo(waking_ + 2);
    return job;
  }

  void Work() {
    PreferQuickWakeUps();
    while (const std::optional<ReadJob> job = AwaitJob()) {
      const ReadOutcome outcome = Perform(*job, helpers_.get(), [&](bool succeeded) {
        const MutexLock lock(mutex);
        scheduler.ReadReturned(*job, succeeded, clock.seconds());
        // With nothing to check, this thread is about to take the drive's next job itself.
        if (!succeeded || !job->defers_check) Dispatch();
      });
      const MutexLock lock(mutex);
      --unfinished_;
      if (scheduler.Finished(*job, outcome) || stopping_) {
        signaled = true;
        ended.notify_all();
      }
      TakeReadyJobs();
    }
  }

  IoTimeouts timeouts_;
  std::shared_ptr<ThreadPool> helpers_;
  std::condition_variable queued_;
  std::deque<ReadJob> jobs_ SLUICE_GUARDED_BY(mutex);
  size_t unfinished_ SLUICE_GUARDED_BY(mutex) = 0;
  size_t sleeping_ SLUICE_GUARDED_BY(mutex) = 0;  // The threads that wait for a job.
  size_t waking_ SLUICE_GUARDED_BY(mutex) = 0;    // Those of them that have been notified.
  bool stopping_ SLUICE_GUARDED_BY(mutex) = false;
  std::vector<std::thread> threads_;
};

Reader::Reader(Warner warn, const IoTimeouts& timeouts, std::shared_ptr<ThreadPool> helpers)
    : warn_(std::move(warn)),
      io_threads_(std::make_shared<IoThreads>(timeouts, std::move(helpers))) {}

Reader::~Reader() {
  io_threads_->Stop();
  io_threads_->Join();
}

std::unique_ptr<Transfer> Reader::Start(std::span<const PageRead> reads, Pages memory,
                                        Urgency urgency, CheckTime check_time) {
  const MutexLock lock(io_threads_->mutex);
  std::shared_ptr<ReadRequest> request =
      io_threads_->scheduler.Add(reads, std::move(memory), urgency, check_time);
  io_threads_->Dispatch();
  return std::make_unique<Transfer>(*this, std::move(request));
}

void Reader::AwaitAny(double seconds) {
  const Stopwatch watch;
  SpinUntil([&] { return io_threads_->signaled.load(); });
  for (bool signaled = false; !signaled && watch.seconds() < seconds;) {
    const auto deadline = After(std::min(seconds - watch.seconds(), kWatchSeconds));
    MutexLock lock(io_threads_->mutex);
    while (!io_threads_->signaled && lock.WaitUntil(io_threads_->ended, deadline)) {
    }
    io_threads_->scheduler.Watch(io_threads_->clock.seconds());
    signaled = io_threads_->signaled.exchange(false);
    io_threads_->Dispatch();
  }
  waited_seconds_ += watch.seconds();
  Report();
}

void Reader::Wake() {
  const MutexLock lock(io_threads_->mutex);
  io_threads_->signaled = true;
  io_threads_->ended.notify_all();
}

void Reader::Report() {
  std::vector<std::string> warnings;
  {
    const MutexLock lock(io_threads_->mutex);
    warnings = io_threads_->scheduler.TakeWarnings();
  }
  for (const std::string& warning : warnings) warn_(warning);
}

std::vector<DriveTraffic> Reader::traffic() const {
  const MutexLock lock(io_threads_->mutex);
  return io_threads_->scheduler.Traffic(io_threads_->clock.seconds());
}

bool Transfer::Done() {
  const bool were_good =
      reader_.io_threads_->RunDeferredChecks(request_, std::exchange(delivered_, std::nullopt));
  const MutexLock lock(reader_.io_threads_->mutex);
  if (request_->error) throw Error(*request_->error);
  // Good bytes may have replaced the bad ones by now, but a matmul may have read the bad ones.
  return were_good && request_->missing_chunks == 0;
}

bool Transfer::Arrived() const {
  const MutexLock lock(reader_.io_threads_->mutex);
  if (request_->error) throw Error(*request_->error);
  return request_->arrived();
}

// With no read under way, nothing can replace the memory or write to it before Done.
PendingChecks* Transfer::pending_checks() {
  std::vector<ReadJob> jobs;
  {
    const MutexLock lock(reader_.io_threads_->mutex);
    SLUICE_CHECK(request_->arrived());
    for (ReadScheduler::DeferredCheck& check : ReadScheduler::DeferredChecks(*request_))
      jobs.push_back(std::move(check.job));
  }
  return jobs.empty() ? nullptr : &delivered_.emplace(std::move(jobs));
}

void Transfer::Wait() {
  while (!Done()) reader_.AwaitAny(kWatchSeconds);
}

bool Transfer::succeeded() const {
  const MutexLock lock(reader_.io_threads_->mutex);
  return request_->missing_chunks == 0;
}

Pages& Transfer::memory() const {
  const MutexLock lock(reader_.io_threads_->mutex);
  return *request_->memory;
}

void Transfer::Prioritize() {
  const MutexLock lock(reader_.io_threads_->mutex);
  reader_.io_threads_->scheduler.Prioritize(request_);
  reader_.io_threads_->Dispatch();
}

uint64_t Transfer::Cancel() {
  const MutexLock lock(reader_.io_threads_->mutex);
  reader_.io_threads_->scheduler.Cancel(*request_);
  return request_->bytes_begun;
}

bool Transfer::idle() const {
  const MutexLock lock(reader_.io_threads_->mutex);
  return request_->jobs == 0;
}

Pages Transfer::TakeMemory() {
  if (!request_) return {};
  delivered_.reset();
  const MutexLock lock(reader_.io_threads_->mutex);
  return reader_.io_threads_->scheduler.Abandon(*std::exchange(request_, nullptr));
}

}  // namespace sluice
