#pragma once

#include <array>
#include <condition_variable>
#include <cstdint>
#include <deque>
#include <exception>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <thread>
#include <vector>

#include "base/mutex.h"
#include "io/storage.h"

namespace sluice {

// Whole pages of a file, and where they go.
struct PageRead {
  const File* file;
  uint64_t offset;
  std::span<std::byte> to;
};

enum class Urgency { kNeeded, kAhead };

struct DriveTraffic {
  std::string path;  // A folder on the drive.
  uint64_t bytes = 0;
};

class Transfer;

// Reads on threads of its own, needed reads first and otherwise in order. Thread-safe.
class Reader {
 public:
  explicit Reader(size_t threads);
  ~Reader();

  // The files and the memory must outlive the result, and the result must not outlive the reader.
  std::unique_ptr<Transfer> Start(std::span<const PageRead> reads, Urgency urgency);

  // Returns once a transfer has ended since the last call returned, or after `seconds`.
  void AwaitAny(double seconds);

  std::vector<DriveTraffic> traffic() const;

 private:
  friend class Transfer;
  struct Job {
    Transfer* transfer;
    PageRead read;
  };

  void Work();
  void Stop();
  void Finish(const Job& job, std::exception_ptr error);

  mutable Mutex mutex_;
  std::condition_variable queued_;
  std::condition_variable ended_;
  std::array<std::deque<Job>, 2> queues_ SLUICE_GUARDED_BY(mutex_);  // By urgency.
  std::map<uint64_t, DriveTraffic> traffic_ SLUICE_GUARDED_BY(mutex_);
  bool news_ SLUICE_GUARDED_BY(mutex_) = false;
  bool stopping_ SLUICE_GUARDED_BY(mutex_) = false;
  std::vector<std::thread> threads_;
};

// Reads under way. Destroying it drops those not begun, and waits for the others.
class Transfer {
 public:
  explicit Transfer(Reader& reader) : reader_(reader) {}
  ~Transfer();
  Transfer(const Transfer&) = delete;
  Transfer& operator=(const Transfer&) = delete;

  // Throws what a read threw, at every call.
  bool Done() const;
  void Wait() const;
  bool succeeded() const;

 private:
  friend class Reader;

  Reader& reader_;
  // Guarded by the reader's mutex.
  size_t unfinished_ = 0;
  std::exception_ptr error_;
};

}  // namespace sluice
