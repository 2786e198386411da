// The part of the scheduler that deals with reads that fail or hang.

#include <algorithm>

#include "base/units.h"
#include "weights/drives/read_scheduler.h"

namespace sluice {

// Stops asking that copy for `chunks`, which must be waiting. The request fails if some waiting
// chunk then has no copy left.
void ReadScheduler::Reject(const Queued& entry, size_t copy, ChunkSet chunks,
                           const std::string& fault) {
  ReadRequest::StripeRead& read = *entry.read;
  read.copies[copy].untried &= ~chunks;
  if (copy == 0) read.original_fault = fault;
  ChunkSet lost = read.waiting;
  for (const ReadRequest::Copy& each : read.copies) lost &= ~each.untried;
  if (lost == 0) return;
  entry.request->error.emplace(ErrorKind::kIo,
                               read.source->file->remote()
                                   ? read.original_fault
                                   : fmt::format("{} {}", read.original_fault, kNoGoodCopy));
  Dequeue(*entry.request);
}

// Queues a warning about the drive with that `number`, unless it has had one.
void ReadScheduler::Warn(size_t number, const std::string& fault) {
  Drive& drive = drives_[number];
  if (std::exchange(drive.warned, true)) return;
  warnings_.push_back(drive.share
                          ? ShareWarning(drive.share->folder, fault)
                          : fault + " A good copy is read instead. Run `sluice verify` soon.");
}

// An original that failed a deferred check gets a warning only once good bytes have taken the place
// of its own. If none do, the request's error names it.
void ReadScheduler::WarnOfCoveredOriginals(const ReadRequest& request) {
  if (request.missing_chunks != 0) return;
  for (const ReadRequest::StripeRead& read : request.stripe_reads) {
    if (!read.original_fault.empty()) Warn(read.copies[0].drive, read.original_fault);
  }
}

// Detaches the request from its jobs. A read cannot be called back, so it keeps the addresses that
// it was given, whose pages are freed, and nothing else may use them.
void ReadScheduler::Disown(ReadRequest& request) {
  for (auto& [id, active] : active_jobs_) {
    if (active.entry.request.get() == &request) active.entry = {};
  }
  request.jobs = 0;
  request.memory->Discard();
}

// Begins the whole request again in new memory, ahead of all others of its urgency.
void ReadScheduler::Restart(const std::shared_ptr<ReadRequest>& request) {
  auto fresh = std::make_shared<Pages>(request->memory->size(), request->memory->source());
  Disown(*request);
  request->memory = std::move(fresh);
  if (request->ended()) return;
  Dequeue(*request);
  request->missing_chunks = 0;
  for (auto read = request->stripe_reads.rbegin(); read != request->stripe_reads.rend(); ++read) {
    read->waiting = read->wanted;
    for (ReadRequest::Copy& copy : read->copies) copy.unchecked = 0;
    request->missing_chunks += std::popcount(read->wanted);
    QueueOf(*request).push_front({request, &*read});
  }
}

// Whether drives that do not hang can supply all of the job's chunks.
bool ReadScheduler::OthersHold(const ActiveJob& active) const {
  ChunkSet held = 0;
  for (const ReadRequest::Copy& copy : active.entry.read->copies) {
    if (drives_[copy.drive].hung_jobs == 0) held |= copy.untried;
  }
  return (active.job.chunks & ~held) == 0;
}

void ReadScheduler::WatchJob(ActiveJob& active, double seconds) {
  active.watched_seconds += seconds;
  if (active.watched_seconds < std::min(active.allowed_seconds, timeouts_.give_up_seconds)) return;
  Drive& drive = drives_[active.job.drive];
  EndSmallRead(active);
  if (!std::exchange(active.hung, true)) ++drive.hung_jobs;
  if (active.watched_seconds >= timeouts_.give_up_seconds &&
      !std::exchange(active.given_up, true)) {
    ++drive.given_up_jobs;
  }
  const std::shared_ptr<ReadRequest> request = active.entry.request;
  const bool replaceable = !request || request->ended() || OthersHold(active);
  const uint64_t offset = active.job.FileOffsetOf(std::countr_zero(active.job.chunks));
  const std::string fault =
      fmt::format("a read at offset {} of {} got no answer in {}.", offset,
                  active.job.file()->path().string(), FormatDuration(active.watched_seconds));
  if (active.job.share != nullptr || (request && !request->ended() && replaceable))
    Warn(active.job.drive, fault);
  if (!request || !(replaceable || active.given_up)) return;
  const Queued entry = active.entry;
  Restart(request);
  if (!replaceable) Reject(entry, active.copy, active.job.chunks, fault);
}

// One stuck read says nothing of the others. A drive is given up when no further one can begin.
void ReadScheduler::RejectDeadDrives() {
  const auto is_dead = [](const Drive& drive) { return drive.given_up_jobs >= kMaxJobs; };
  if (std::ranges::none_of(drives_, is_dead)) return;
  for (const std::deque<Queued>& queue : queues_) {
    // The loop goes over a copy, since a request that fails leaves the queue.
    for (const Queued& queued : std::deque(queue)) {
      const ReadRequest::StripeRead& read = *queued.read;
      for (size_t copy = 0; copy < read.copies.size() && !queued.request->ended(); ++copy) {
        if (!is_dead(drives_[read.copies[copy].drive])) continue;
        const uint64_t offset = read.source->chunks.stripes()[read.stripe].pages.offset;
        Reject(queued, copy, read.waiting,
               fmt::format("cannot read {} at offset {}: its drive has stopped answering.",
                           read.source->file->path().string(), offset));
      }
    }
  }
}

void ReadScheduler::Watch(double now) {
  // Only time spent watching counts: a process that was suspended must not blame its drives.
  const double seconds = std::min(now - watched_at_, timeouts_.hang_seconds / 4);
  watched_at_ = now;
  for (auto& [id, active] : active_jobs_) WatchJob(active, seconds);
  RejectDeadDrives();
}

}  // namespace sluice
