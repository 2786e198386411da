// Decides which drive reads which chunks, so that the original and its shares finish together, and
// what happens when a read fails or hangs. It has no threads and no clock, so that tests can run it
// in simulated time; Reader gives it both.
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
  // A read that takes this long, and several times what was expected, is given to another copy.
  double hang_seconds = 2;
  // If there is no other copy, the read fails after this long.
  double give_up_seconds = 120;
};

// Nothing is assigned until a drive can take it. Then the first stripes of the queue are split
// among their copies by expected finish time, and that drive begins its part of the first in which
// it has one. Times are in seconds. Not thread-safe.
class ReadScheduler {
 public:
  // Chunks that one copy has delivered to a request, and that are still to be checked.
  struct DeferredCheck {
    ReadJob job;
    ReadRequest::StripeRead* read = nullptr;
    size_t copy = 0;
  };

  explicit ReadScheduler(const IoTimeouts& timeouts = {}) : timeouts_(timeouts) {}

  // Queues `reads`, which go into `memory`.
  std::shared_ptr<ReadRequest> Add(std::span<const PageRead> reads, Pages memory, Urgency urgency,
                                   CheckTime check_time = CheckTime::kOnArrival);
  // Makes `request` kNeeded, and puts it at the end of that queue.
  void Prioritize(const std::shared_ptr<ReadRequest>& request);
  // Drops the reads of `request` that have not begun.
  void Cancel(ReadRequest& request);
  // Cancels `request` and returns its memory, or empty Pages if a read may yet write to it.
  Pages Abandon(ReadRequest& request);

  // Returns a job for a drive that can take one. The caller performs it, calls ReadReturned when
  // the drive has answered, and then calls Finished when the bytes are checked.
  std::optional<ReadJob> NextJob(double now);
  void ReadReturned(const ReadJob& job, bool succeeded, double now);
  // Returns true if the job's request has ended, or has chunks to check on use.
  bool Finished(const ReadJob& job, const ReadOutcome& outcome);
  // Returns the checks that `request` has deferred so far. They are valid until the next call of
  // Watch, which may replace the memory.
  static std::vector<DeferredCheck> DeferredChecks(ReadRequest& request);
  // Takes the outcome of a deferred check. Bad chunks are read again as kNeeded, and are then
  // checked on arrival.
  void Checked(const std::shared_ptr<ReadRequest>& request, const DeferredCheck& check,
               const ReadOutcome& outcome);
  // Deals with reads that hang, which may end their requests. Call it often while waiting.
  void Watch(double now);

  // The traffic of each drive, in the order of their first use.
  std::vector<DriveTraffic> Traffic(double now) const;
  std::vector<std::string> TakeWarnings() { return std::exchange(warnings_, {}); }

 private:
  // The limit on one drive's jobs, counting those that are being checked or hang, but not the
  // small reads under way.
  static constexpr size_t kMaxJobs = 10;

  struct Drive {
    std::shared_ptr<const Share> share;  // Null for the originals on one device.
    uint64_t device = 0;
    std::string path;
    ThroughputEstimate throughput;
    uint64_t bytes = 0;
    size_t jobs = 0;
    size_t small_reads = 0;    // The reads under way that are small and do not hang.
    size_t hung_jobs = 0;      // The jobs that have taken longer than they were allowed.
    size_t given_up_jobs = 0;  // The hung jobs that have also passed `give_up_seconds`.
    bool warned = false;

    size_t live_reads() const {
      return throughput.reads() - std::min(throughput.reads(), hung_jobs);
    }
    size_t large_reads() const { return live_reads() - std::min(live_reads(), small_reads); }
  };
  struct Queued {
    std::shared_ptr<ReadRequest> request;
    ReadRequest::StripeRead* read;
  };
  // A job that NextJob has returned, and that is not finished.
  struct ActiveJob {
    Queued entry;  // The request is null once it has disowned the job.
    ReadJob job;
    size_t copy = 0;
    uint64_t bytes = 0;
    double allowed_seconds = 0;
    double watched_seconds = 0;
    bool small = false;  // It counts among its drive's `small_reads`.
    bool hung = false;
    bool given_up = false;
  };
  // The chunks of a queued stripe that one of its copies should read next.
  struct Choice {
    Queued entry;
    size_t copy = 0;
    ChunkSet chunks = 0;
  };

  // These assign the work, in read_scheduler.cc.
  size_t DriveOf(const Source& source, const ShareFile* share);
  std::deque<Queued>& QueueOf(const ReadRequest& request);
  void Enqueue(const std::shared_ptr<ReadRequest>& request);
  void Dequeue(const ReadRequest& request);
  void EndSmallRead(ActiveJob& active);
  static bool CanTakeJob(const Drive& drive);
  void FindCandidates(const ReadRequest::StripeRead& read, std::span<const double> backlogs);
  std::optional<Choice> Choose(size_t drive, double now);
  ReadJob Begin(const Choice& choice, double now);

  // These deal with failures, in recovery.cc.
  void Reject(const Queued& entry, size_t copy, ChunkSet chunks, const std::string& fault);
  void Warn(size_t number, const std::string& fault);
  void WarnOfCoveredOriginals(const ReadRequest& request);
  void Disown(ReadRequest& request);
  void Restart(const std::shared_ptr<ReadRequest>& request);
  bool OthersHold(const ActiveJob& active) const;
  void WatchJob(ActiveJob& active, double seconds);
  void RejectDeadDrives();

  IoTimeouts timeouts_;
  std::vector<Drive> drives_;
  std::array<std::deque<Queued>, 3> queues_;   // The stripes with waiting chunks, by urgency.
  std::map<uint64_t, ActiveJob> active_jobs_;  // By the job's id.
  uint64_t jobs_begun_ = 0;
  double watched_at_ = 0;
  FaultHistory history_;
  std::vector<std::string> warnings_;
  std::vector<StripeCopy> candidates_;  // One for each copy of the stripe being split.
};

}  // namespace sluice
