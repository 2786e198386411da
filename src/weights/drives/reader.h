// Asynchronous, checked reads of weights from several drives. Reader runs a ReadScheduler on I/O
// threads and the real clock, and a Transfer is the handle of the reads into one buffer. Start here
// to read this folder.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "weights/drives/delivered_chunks.h"
#include "weights/drives/read_scheduler.h"

namespace sluice {

using Warner = std::function<void(const std::string&)>;

class Transfer;

// One thread calls the reader and its transfers. Only Wake may be called from others.
class Reader {
 public:
  // `warn` is called on the reader's calling thread. `helpers`, which may be null, take part in
  // checking what was read.
  explicit Reader(Warner warn, const IoTimeouts& timeouts = {},
                  std::shared_ptr<ThreadPool> helpers = nullptr);
  // The threads of reads that hang are detached, and not waited for.
  ~Reader();
  Reader(const Reader&) = delete;
  Reader& operator=(const Reader&) = delete;

  // Starts `reads` into `memory`. The result must not outlive the reader.
  std::unique_ptr<Transfer> Start(std::span<const PageRead> reads, Pages memory, Urgency urgency,
                                  CheckTime check_time = CheckTime::kOnArrival);

  // Returns once a transfer has ended or got bytes to check since the last call returned, or after
  // `seconds`. A transfer that fails by hanging does not end the wait, so callers should pass a
  // short time and look again.
  void AwaitAny(double seconds);
  // Makes AwaitAny return as if a transfer had ended. Any thread may call it.
  void Wake();

  // Passes the warnings so far to `warn`, as AwaitAny also does.
  void Report();

  std::vector<DriveTraffic> traffic() const;
  // The total time spent in AwaitAny.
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

  // Checks what has arrived unchecked, and returns whether all bytes are there and good. Throws kIo
  // at every call if some have no good copy. A call that finds a bad chunk never returns true.
  bool Done();
  // Returns whether all bytes are there, and checks none. Throws as Done does.
  bool Arrived() const;
  // Once all bytes have arrived, returns the checks that the next call of Done would make, or null
  // if there are none. Those that a matmul makes in the meantime, Done leaves out.
  PendingChecks* pending_checks();
  // Blocks until Done returns true or throws.
  void Wait();
  // Whether all bytes are there and checked. Unlike Done it checks nothing and never throws.
  bool succeeded() const;
  // The buffer that the reads fill. Until the transfer is done, another may take its place.
  Pages& memory() const;
  const std::byte* data() const { return memory().data(); }

  // Raises the transfer's urgency to kNeeded.
  void Prioritize();
  // Drops the reads that have not begun, and returns the bytes of those that have.
  uint64_t Cancel();
  // Whether no read is writing to the memory.
  bool idle() const;
  // Ends the transfer and returns its buffer, or empty Pages if it was not idle.
  Pages TakeMemory();

 private:
  Reader& reader_;
  std::shared_ptr<ReadRequest> request_;
  std::optional<DeliveredChunks> delivered_;
};

}  // namespace sluice
