#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "weights/drives/read_scheduler.h"

namespace sluice {

using Warner = std::function<void(const std::string&)>;

class Transfer;

// Runs a ReadScheduler on real threads and the real clock. One thread uses it and its transfers.
class Reader {
 public:
  // `warn` is called on that thread. `helpers` take part in checking what was read.
  explicit Reader(Warner warn, const IoTimeouts& timeouts = {},
                  std::shared_ptr<ThreadPool> helpers = nullptr,
                  CheckTime check_time = CheckTime::kOnArrival);
  // Leaves behind the threads of reads that hang.
  ~Reader();
  Reader(const Reader&) = delete;
  Reader& operator=(const Reader&) = delete;

  // The result must not outlive the reader.
  std::unique_ptr<Transfer> Start(std::span<const PageRead> reads, Pages memory, Urgency urgency);

  // Returns once a transfer has ended or got bytes to check since the last call returned, or after
  // `seconds`. One that fails by hanging is no news, so callers look again after a short time.
  void AwaitAny(double seconds);
  // Any thread may call it: AwaitAny returns as if a transfer had ended.
  void Wake();

  // Passes on the warnings so far, as waiting does.
  void Report();

  std::vector<DriveTraffic> traffic() const;
  double waited_seconds() const { return waited_seconds_; }

 private:
  friend class Transfer;
  class IoThreads;

  Warner warn_;
  std::shared_ptr<IoThreads> io_threads_;
  double waited_seconds_ = 0;
};

// Reads under way, and the memory that they fill. Destroying it never waits for a drive.
class Transfer {
 public:
  Transfer(Reader& reader, std::shared_ptr<ReadRequest> request)
      : reader_(reader), request_(std::move(request)) {}
  ~Transfer() { TakeMemory(); }
  Transfer(const Transfer&) = delete;
  Transfer& operator=(const Transfer&) = delete;

  // Checks what has arrived unchecked. Throws kIo at every call if some bytes have no good copy.
  bool Done() const;
  void Wait() const;
  bool succeeded() const;
  // Until it is done, the memory may move.
  Pages& memory() const;
  const std::byte* data() const { return memory().data(); }

  void Hurry();
  // Drops what has not begun, and returns the bytes that have.
  uint64_t Cancel();
  // Whether no read is writing to the memory.
  bool idle() const;
  // Ends it. Empty unless it was idle.
  Pages TakeMemory();

 private:
  Reader& reader_;
  std::shared_ptr<ReadRequest> request_;
};

}  // namespace sluice
