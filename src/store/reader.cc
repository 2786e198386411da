#include "store/reader.h"

#include <algorithm>
#include <chrono>

namespace sluice {
namespace {

// Keeps one of K3's experts whole, which drives like best, and bounds the wait behind a read ahead.
constexpr size_t kLargestReadBytes = size_t{18} << 20;

}  // namespace

Reader::Reader(size_t threads) {
  try {
    for (size_t i = 0; i < threads; ++i) threads_.emplace_back([this] { Work(); });
  } catch (...) {
    Stop();
    throw;
  }
}

Reader::~Reader() { Stop(); }

void Reader::Stop() {
  {
    const MutexLock lock(mutex_);
    stopping_ = true;
  }
  queued_.notify_all();
  for (std::thread& thread : threads_) thread.join();
}

std::unique_ptr<Transfer> Reader::Start(std::span<const PageRead> reads, Urgency urgency) {
  auto transfer = std::make_unique<Transfer>(*this);
  const MutexLock lock(mutex_);
  for (const PageRead& read : reads) {
    for (size_t at = 0; at < read.to.size(); at += kLargestReadBytes) {
      const auto to = read.to.subspan(at, std::min(kLargestReadBytes, read.to.size() - at));
      queues_[static_cast<size_t>(urgency)].push_back(
          {transfer.get(), {read.file, read.offset + at, to}});
      ++transfer->unfinished_;
      queued_.notify_one();
    }
  }
  return transfer;
}

void Reader::Work() {
  for (;;) {
    Job job{};
    {
      MutexLock lock(mutex_);
      while (!stopping_ && queues_[0].empty() && queues_[1].empty()) lock.Wait(queued_);
      if (stopping_) return;
      std::deque<Job>& queue = queues_[queues_[0].empty() ? 1 : 0];
      job = queue.front();
      queue.pop_front();
    }
    std::exception_ptr error;
    try {
      job.read.file->ReadPages(job.read.offset, job.read.to);
    } catch (...) {
      error = std::current_exception();
    }
    Finish(job, std::move(error));
  }
}

void Reader::Finish(const Job& job, std::exception_ptr error) {
  const File& file = *job.read.file;
  const MutexLock lock(mutex_);
  if (!error) {
    DriveTraffic& drive = traffic_[file.device()];
    if (drive.path.empty()) drive.path = file.path().parent_path().string();
    drive.bytes += std::min<uint64_t>(job.read.to.size(), file.size() - job.read.offset);
  } else if (!job.transfer->error_) {
    job.transfer->error_ = std::move(error);
  }
  if (--job.transfer->unfinished_ == 0) {
    news_ = true;
    ended_.notify_all();
  }
}

void Reader::AwaitAny(double seconds) {
  const auto deadline = std::chrono::steady_clock::now() +
                        std::chrono::microseconds(static_cast<int64_t>(seconds * 1e6));
  MutexLock lock(mutex_);
  while (!news_ && lock.WaitUntil(ended_, deadline)) {
  }
  news_ = false;
}

std::vector<DriveTraffic> Reader::traffic() const {
  const MutexLock lock(mutex_);
  std::vector<DriveTraffic> drives;
  drives.reserve(traffic_.size());
  for (const auto& [device, drive] : traffic_) drives.push_back(drive);
  return drives;
}

Transfer::~Transfer() {
  MutexLock lock(reader_.mutex_);
  if (unfinished_ == 0) return;
  for (std::deque<Reader::Job>& queue : reader_.queues_) {
    unfinished_ -= std::erase_if(queue, [this](const auto& job) { return job.transfer == this; });
  }
  while (unfinished_ > 0) lock.Wait(reader_.ended_);
}

bool Transfer::Done() const {
  const MutexLock lock(reader_.mutex_);
  if (error_) std::rethrow_exception(error_);
  return unfinished_ == 0;
}

bool Transfer::succeeded() const {
  const MutexLock lock(reader_.mutex_);
  return unfinished_ == 0 && !error_;
}

void Transfer::Wait() const {
  MutexLock lock(reader_.mutex_);
  while (unfinished_ > 0) lock.Wait(reader_.ended_);
  if (error_) std::rethrow_exception(error_);
}

}  // namespace sluice
