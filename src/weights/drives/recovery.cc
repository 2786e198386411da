// The part of the scheduler that deals with reads that fail or hang.

#include <algorithm>

#include "base/units.h"
#include "weights/drives/read_scheduler.h"

namespace sluice {

// `chunks` must be waiting.
void ReadScheduler::Reject(const Queued& of, size_t copy, ChunkSet chunks,
                           const std::string& fault) {
  ReadRequest::Piece& piece = *of.piece;
  piece.copies[copy].untried &= ~chunks;
  if (copy == 0) piece.original_fault = fault;
  ChunkSet lost = piece.waiting;
  for (const ReadRequest::Copy& each : piece.copies) lost &= ~each.untried;
  if (lost == 0) return;
  of.request->error.emplace(ErrorKind::kIo,
                            piece.source->file->remote()
                                ? piece.original_fault
                                : fmt::format("{} {}", piece.original_fault, kNoGoodCopy));
  Dequeue(*of.request);
}

void ReadScheduler::Warn(size_t number, const std::string& fault) {
  Drive& drive = drives_[number];
  if (std::exchange(drive.warned, true)) return;
  warnings_.push_back(drive.share
                          ? ShareWarning(drive.share->folder, fault)
                          : fault + " A good copy is read instead. Run `sluice verify` soon.");
}

// An original that failed a deferred check is warned of only once good bytes have taken the place
// of its own. If none do, the order's error names it.
void ReadScheduler::WarnOfCoveredOriginals(const ReadRequest& request) {
  if (request.missing_chunks != 0) return;
  for (const ReadRequest::Piece& piece : request.pieces) {
    if (!piece.original_fault.empty()) Warn(piece.copies[0].drive, piece.original_fault);
  }
}

// A read cannot be called back, so it keeps the addresses that it was given, and nothing else does.
void ReadScheduler::Disown(ReadRequest& request) {
  for (auto& [id, flight] : flights_) {
    if (flight.of.request.get() == &request) flight.of = {};
  }
  request.jobs = 0;
  request.memory->Discard();
}

void ReadScheduler::Restart(const std::shared_ptr<ReadRequest>& request) {
  auto fresh = std::make_shared<Pages>(request->memory->size(), request->memory->source());
  Disown(*request);
  request->memory = std::move(fresh);
  if (request->ended()) return;
  Dequeue(*request);
  request->missing_chunks = 0;
  for (auto piece = request->pieces.rbegin(); piece != request->pieces.rend(); ++piece) {
    piece->waiting = piece->wanted;
    for (ReadRequest::Copy& copy : piece->copies) copy.unchecked = 0;
    request->missing_chunks += std::popcount(piece->wanted);
    QueueOf(*request).push_front({request, &*piece});
  }
}

bool ReadScheduler::OthersHold(const Flight& flight) const {
  ChunkSet held = 0;
  for (const ReadRequest::Copy& copy : flight.of.piece->copies) {
    if (drives_[copy.drive].hung_jobs == 0) held |= copy.untried;
  }
  return (flight.job.chunks & ~held) == 0;
}

void ReadScheduler::WatchFlight(Flight& flight, double seconds) {
  flight.watched_seconds += seconds;
  if (flight.watched_seconds < std::min(flight.allowed_seconds, timeouts_.give_up_seconds)) return;
  Drive& drive = drives_[flight.drive];
  if (!std::exchange(flight.hung, true)) ++drive.hung_jobs;
  if (flight.watched_seconds >= timeouts_.give_up_seconds &&
      !std::exchange(flight.hopeless, true)) {
    ++drive.hopeless_jobs;
  }
  const std::shared_ptr<ReadRequest> request = flight.of.request;
  const bool replaceable = !request || request->ended() || OthersHold(flight);
  const uint64_t offset = flight.job.FileOffsetOf(std::countr_zero(flight.job.chunks));
  const std::string fault =
      fmt::format("a read at offset {} of {} got no answer in {}.", offset,
                  flight.job.file()->path().string(), FormatDuration(flight.watched_seconds));
  if (flight.job.share != nullptr || (request && !request->ended() && replaceable))
    Warn(flight.drive, fault);
  if (!request || !(replaceable || flight.hopeless)) return;
  const Queued of = flight.of;
  Restart(request);
  if (!replaceable) Reject(of, flight.copy, flight.job.chunks, fault);
}

// One stuck read says nothing of the others. A drive is given up when no further one can begin.
void ReadScheduler::RejectHopelessDrives() {
  const auto hopeless = [](const Drive& drive) { return drive.hopeless_jobs == kMaxJobs; };
  if (std::ranges::none_of(drives_, hopeless)) return;
  for (const std::deque<Queued>& queue : queues_) {
    // A copy, since an order that fails leaves the queue.
    for (const Queued& queued : std::deque(queue)) {
      const ReadRequest::Piece& piece = *queued.piece;
      for (size_t copy = 0; copy < piece.copies.size() && !queued.request->ended(); ++copy) {
        if (!hopeless(drives_[piece.copies[copy].drive])) continue;
        const uint64_t offset = piece.source->chunks.stripes()[piece.stripe].pages.offset;
        Reject(queued, copy, piece.waiting,
               fmt::format("cannot read {} at offset {}: its drive has stopped answering.",
                           piece.source->file->path().string(), offset));
      }
    }
  }
}

void ReadScheduler::Watch(double now) {
  // Only time spent watching counts: a process that was suspended must not blame its drives.
  const double seconds = std::min(now - watched_at_, timeouts_.hang_seconds / 4);
  watched_at_ = now;
  for (auto& [id, flight] : flights_) WatchFlight(flight, seconds);
  RejectHopelessDrives();
}

}  // namespace sluice
