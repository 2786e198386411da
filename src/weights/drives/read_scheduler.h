#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "weights/drives/fault_history.h"
#include "weights/drives/read_job.h"
#include "weights/drives/read_request.h"
#include "weights/drives/split.h"
#include "weights/drives/throughput_estimate.h"

namespace sluice {

struct DriveTraffic {
  std::string path;  // A folder on the drive.
  uint64_t bytes = 0;
  double busy_seconds = 0;
};

struct IoTimeouts {
  // A read that takes this long, and several times what was expected, is done by another copy.
  double hang_seconds = 2;
  // With no other copy, it fails after this long.
  double give_up_seconds = 120;
};

// Decides which drive reads which chunks, and what happens when one fails. It has no threads and no
// clock, so that a simulation can run it. Times are in seconds. Not thread-safe.
//
// Nothing is assigned until a drive can take it. Then the first stripes of the queue are split by
// expected finish time, and that drive begins its part of the first in which it has one.
class ReadScheduler {
 public:
  // Chunks that one copy has delivered to an order, and that are still to be checked.
  struct DeferredCheck {
    ReadJob job;
    ReadRequest::Piece* piece = nullptr;
    size_t copy = 0;
  };

  explicit ReadScheduler(const IoTimeouts& timeouts = {},
                         CheckTime check_time = CheckTime::kOnArrival)
      : timeouts_(timeouts), check_time_(check_time) {}

  std::shared_ptr<ReadRequest> Add(std::span<const PageRead> reads, Pages memory, Urgency urgency);
  // Puts it at the end of the needed reads.
  void Hurry(const std::shared_ptr<ReadRequest>& request);
  // Drops what has not begun.
  void Cancel(ReadRequest& request);
  // Cancels it. If a read may yet write to its memory, the result is empty.
  Pages Abandon(ReadRequest& request);

  // A job for a drive that can take one. It must be reported as landed, and then as finished.
  std::optional<ReadJob> NextJob(double now);
  void Landed(const ReadJob& job, bool succeeded, double now);
  // True if its order has ended, or has chunks to check.
  bool Finished(const ReadJob& job, const Outcome& outcome);
  // Each must be reported as checked before the next call of Watch, which may move the memory.
  static std::vector<DeferredCheck> TakeChecks(ReadRequest& request);
  // Bad chunks are read again, as needed ones, and are then checked on arrival.
  void Checked(const std::shared_ptr<ReadRequest>& request, const DeferredCheck& check,
               const Outcome& outcome);
  // Deals with reads that hang. Call it often while waiting. An order may end by it.
  void Watch(double now);

  // In the order of their first use.
  std::vector<DriveTraffic> Traffic(double now) const;
  std::vector<std::string> TakeWarnings() { return std::exchange(warnings_, {}); }

 private:
  // For a drive, counting those that are being checked or hang.
  static constexpr size_t kMaxJobs = 6;

  struct Drive {
    std::shared_ptr<const Share> share;  // Null for the originals on one device.
    uint64_t device = 0;
    std::string path;
    ThroughputEstimate throughput;
    uint64_t bytes = 0;
    size_t jobs = 0;
    size_t hung_jobs = 0;
    size_t hopeless_jobs = 0;
    bool warned = false;

    size_t live_reads() const {
      return throughput.reads() - std::min(throughput.reads(), hung_jobs);
    }
  };
  struct Queued {
    std::shared_ptr<ReadRequest> request;
    ReadRequest::Piece* piece;
  };
  struct Flight {
    Queued of;  // No order once it is disowned.
    ReadJob job;
    size_t copy = 0;
    size_t drive = 0;
    uint64_t bytes = 0;
    double allowed_seconds = 0;
    double watched_seconds = 0;
    bool hung = false;
    bool hopeless = false;
  };
  struct Choice {
    Queued of;
    size_t copy = 0;
    ChunkSet chunks = 0;
  };

  // Giving out the work: scheduler.cc.
  size_t DriveOf(const Source& source, const ShareFile* share);
  std::deque<Queued>& QueueOf(const ReadRequest& request);
  void Enqueue(const std::shared_ptr<ReadRequest>& request);
  void Dequeue(const ReadRequest& request);
  static bool CanTakeJob(const Drive& drive);
  void MakeBids(const ReadRequest::Piece& piece, std::span<const double> backlogs);
  std::optional<Choice> Choose(size_t drive, double now);
  ReadJob Begin(const Choice& choice, double now);

  // When it goes wrong: recovery.cc.
  void Reject(const Queued& of, size_t copy, ChunkSet chunks, const std::string& fault);
  void Warn(size_t number, const std::string& fault);
  void WarnOfCoveredOriginals(const ReadRequest& request);
  void Disown(ReadRequest& request);
  void Restart(const std::shared_ptr<ReadRequest>& request);
  bool OthersHold(const Flight& flight) const;
  void WatchFlight(Flight& flight, double seconds);
  void RejectHopelessDrives();

  IoTimeouts timeouts_;
  CheckTime check_time_;
  std::vector<Drive> drives_;
  std::array<std::deque<Queued>, 3> queues_;  // By urgency: the pieces with waiting chunks.
  std::map<uint64_t, Flight> flights_;        // By job.
  uint64_t jobs_begun_ = 0;
  double watched_at_ = 0;
  FaultHistory history_;
  std::vector<std::string> warnings_;
  std::vector<Bid> bids_;  // Of the piece being split, by copy.
};

}  // namespace sluice
