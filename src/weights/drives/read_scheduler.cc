#include "weights/drives/read_scheduler.h"

#include "os/paths.h"

namespace sluice {
namespace {

// Two reads fill a drive, and more only commit it sooner. A fast one gets more all the same, to
// cover the time that a thread takes to wake.
constexpr size_t kFewestReads = 2;
constexpr size_t kMaxReads = 4;
constexpr double kWakeSeconds = 3e-3;

// Far enough to see a layer's experts for a token or two.
constexpr size_t kPlannedPieces = 32;
// Each read of a guess delays a needed one by no more than this, or a chunk.
constexpr double kPrefetchSeconds = 3e-3;
// A drive that seems too slow to be of use is tried again after this many times a chunk's time.
constexpr double kRestChunks = 50;
constexpr double kMinRestSeconds = 2;

const Stripe& StripeOf(const ReadRequest::Piece& piece) {
  return piece.source->chunks.stripes()[piece.stripe];
}

ChunkSet LowestChunks(ChunkSet chunks, size_t count) {
  ChunkSet rest = chunks;
  for (; count > 0; --count) rest &= rest - 1;
  return chunks & ~rest;
}

}  // namespace

size_t ReadScheduler::DriveOf(const Source& source, const ShareFile* share) {
  const auto known = std::ranges::find_if(drives_, [&](const Drive& drive) {
    return share != nullptr ? drive.share == share->share
                            : !drive.share && drive.device == source.file->device();
  });
  if (known != drives_.end()) return known - drives_.begin();
  if (share != nullptr) {
    drives_.push_back({.share = share->share,
                       .path = share->share->folder.string(),
                       .warned = share->share->warned});
  } else {
    std::filesystem::path folder = source.file->path().parent_path();
    // Links in one folder may lead to several drives.
    if (std::ranges::count(drives_, folder.string(), &Drive::path) != 0) {
      folder = Resolved(source.file->path()).parent_path();
    }
    drives_.push_back({.device = source.file->device(), .path = folder.string()});
  }
  return drives_.size() - 1;
}

std::shared_ptr<ReadRequest> ReadScheduler::Add(std::span<const PageRead> reads, Pages memory,
                                                Urgency urgency) {
  auto request = std::make_shared<ReadRequest>(
      ReadRequest{.memory = std::make_shared<Pages>(std::move(memory)),
                  .urgency = urgency,
                  .check_time = urgency == Urgency::kAhead ? CheckTime::kOnArrival : check_time_});
  for (const auto& [source, pages, memory_offset] : reads) {
    const ByteRange whole = source->chunks.Widen(pages);
    SLUICE_CHECK(whole.bytes == pages.bytes &&
                 memory_offset + pages.bytes <= request->memory->size());
    for (const auto& [stripe, chunks] : source->chunks.Cover(pages)) {
      ReadRequest::Piece piece = {
          .source = source,
          .stripe = stripe,
          .memory_shift = static_cast<int64_t>(memory_offset - pages.offset),
          .wanted = chunks,
          .waiting = chunks,
          .copies = {{DriveOf(*source, nullptr), nullptr, chunks}}};
      for (const ShareFile& share : source->shares) {
        const ChunkSet held = share.map[stripe].chunks & chunks;
        if (held != 0) piece.copies.push_back({DriveOf(*source, &share), &share, held});
      }
      request->pieces.push_back(std::move(piece));
      request->missing_chunks += std::popcount(chunks);
    }
  }
  Enqueue(request);
  return request;
}

std::deque<ReadScheduler::Queued>& ReadScheduler::QueueOf(const ReadRequest& request) {
  return queues_[static_cast<size_t>(request.urgency)];
}

void ReadScheduler::Enqueue(const std::shared_ptr<ReadRequest>& request) {
  if (request->ended()) return;
  for (ReadRequest::Piece& piece : request->pieces) {
    if (piece.waiting != 0) QueueOf(*request).push_back({request, &piece});
  }
}

void ReadScheduler::Dequeue(const ReadRequest& request) {
  std::erase_if(QueueOf(request),
                [&](const Queued& queued) { return queued.request.get() == &request; });
}

void ReadScheduler::Hurry(const std::shared_ptr<ReadRequest>& request) {
  Dequeue(*request);
  request->urgency = Urgency::kNeeded;
  Enqueue(request);
}

void ReadScheduler::Cancel(ReadRequest& request) {
  if (request.ended()) return;
  request.cancelled = true;
  Dequeue(request);
}

Pages ReadScheduler::Abandon(ReadRequest& request) {
  Cancel(request);
  if (request.jobs == 0) return std::move(*request.memory);
  Disown(request);
  return {};
}

bool ReadScheduler::CanTakeJob(const Drive& drive) {
  const size_t reads = drive.live_reads();
  return drive.jobs < kMaxJobs &&
         (reads < kFewestReads ||
          (reads < kMaxReads && drive.throughput.seconds_under_way() < kWakeSeconds));
}

void ReadScheduler::MakeBids(const ReadRequest::Piece& piece, std::span<const double> backlogs) {
  bids_.clear();
  ChunkSet trusted = 0;
  for (const auto& [drive, share, untried, unchecked] : piece.copies) {
    const auto& file = share != nullptr ? share->file : piece.source->file;
    const ChunkSet suspect =
        drives_[drive].hung_jobs > 0 ? ~ChunkSet{0} : history_.Suspect(file, piece.stripe);
    bids_.push_back(
        {.offered = piece.waiting & untried & ~suspect,
         .first = share != nullptr ? share->map[piece.stripe].first : 0,
         .seconds_per_chunk = drives_[drive].throughput.SecondsFor(StripeOf(piece).chunk_bytes),
         .busy_seconds = backlogs[drive]});
    trusted |= bids_.back().offered;
  }
  // What no sound copy has is asked of a doubtful one, and of a hanging drive last.
  for (const bool hanging : {false, true}) {
    const ChunkSet orphaned = piece.waiting & ~trusted;
    for (size_t i = 0; i < bids_.size(); ++i) {
      if ((drives_[piece.copies[i].drive].hung_jobs > 0) != hanging) continue;
      bids_[i].offered |= orphaned & piece.copies[i].untried;
      trusted |= bids_[i].offered;
    }
  }
}

std::optional<ReadScheduler::Choice> ReadScheduler::Choose(size_t drive, double now) {
  std::vector<double> backlogs;
  backlogs.reserve(drives_.size());
  for (const Drive& each : drives_) backlogs.push_back(each.throughput.Backlog(now));
  const double idle_seconds = drives_[drive].throughput.idle_seconds(now);
  size_t planned = 0;
  for (const std::deque<Queued>& queue : queues_) {
    for (const Queued& queued : queue) {
      const std::vector<ReadRequest::Copy>& copies = queued.piece->copies;
      const size_t copy =
          std::ranges::find(copies, drive, &ReadRequest::Copy::drive) - copies.begin();
      if (copy == copies.size()) continue;
      if (planned++ == kPlannedPieces) return std::nullopt;
      MakeBids(*queued.piece, backlogs);
      SplitStripe(bids_);
      for (size_t i = 0; i < copies.size(); ++i) backlogs[copies[i].drive] = bids_[i].busy_seconds;

      const Bid& bid = bids_[copy];
      const bool rested =
          idle_seconds > std::max(kMinRestSeconds, kRestChunks * bid.seconds_per_chunk);
      const ChunkSet chunks = bid.won == 0 && rested ? LowestChunks(bid.offered, 1) : bid.won;
      if (chunks != 0) return {{queued, copy, chunks}};
    }
  }
  return std::nullopt;
}

ReadJob ReadScheduler::Begin(const Choice& choice, double now) {
  ReadRequest& request = *choice.of.request;
  ReadRequest::Piece& piece = *choice.of.piece;
  const ReadRequest::Copy& copy = piece.copies[choice.copy];
  Drive& drive = drives_[copy.drive];
  ChunkSet chunks = choice.chunks;
  if (request.urgency == Urgency::kPrefetch) {
    const double fitting =
        kPrefetchSeconds / drive.throughput.SecondsFor(StripeOf(piece).chunk_bytes);
    chunks =
        LowestChunks(chunks, static_cast<size_t>(std::clamp<double>(fitting, 1, kStripeChunks)));
  }
  piece.waiting &= ~chunks;
  if (piece.waiting == 0) {
    QueueOf(request).erase(std::ranges::find(QueueOf(request), &piece, &Queued::piece));
  }

  const uint64_t bytes = StripeOf(piece).BytesOf(chunks);
  drive.throughput.Begin(bytes, now);
  ++drive.jobs;
  ++request.jobs;
  request.bytes_begun += bytes;
  constexpr double kHangFactor = 8;
  const bool defers_check =
      request.check_time == CheckTime::kOnUse && !piece.source->file->remote();
  const Flight flight = {.of = choice.of,
                         .job = {++jobs_begun_, piece.source, copy.share, piece.stripe, chunks,
                                 request.memory, piece.memory_shift, defers_check},
                         .copy = choice.copy,
                         .drive = copy.drive,
                         .bytes = bytes,
                         .allowed_seconds = std::max(timeouts_.hang_seconds,
                                                     kHangFactor * drive.throughput.Backlog(now))};
  return flights_.emplace(flight.job.id, flight).first->second.job;
}

std::optional<ReadJob> ReadScheduler::NextJob(double now) {
  // Those with the least to do choose first.
  for (size_t reads = 0; reads < kMaxReads; ++reads) {
    for (size_t drive = 0; drive < drives_.size(); ++drive) {
      if (drives_[drive].live_reads() != reads || !CanTakeJob(drives_[drive])) continue;
      const std::optional<Choice> choice = Choose(drive, now);
      if (!choice) continue;
      if (choice->of.request->urgency == Urgency::kPrefetch && reads >= kFewestReads) continue;
      return Begin(*choice, now);
    }
  }
  return std::nullopt;
}

void ReadScheduler::Landed(const ReadJob& job, bool succeeded, double now) {
  const Flight& flight = flights_.at(job.id);
  Drive& drive = drives_[flight.drive];
  drive.throughput.End(flight.bytes, succeeded, now);
  if (succeeded) drive.bytes += flight.bytes;
}

bool ReadScheduler::Finished(const ReadJob& job, const Outcome& outcome) {
  const Flight flight = std::move(flights_.extract(job.id).mapped());
  Drive& drive = drives_[flight.drive];
  --drive.jobs;
  drive.hung_jobs -= flight.hung ? 1 : 0;
  drive.hopeless_jobs -= flight.hopeless ? 1 : 0;
  // Its memory may have been discarded under it, so its checksums mean nothing.
  if (!flight.of.request) return false;

  ReadRequest& request = *flight.of.request;
  --request.jobs;
  if (outcome.unchecked) {
    flight.of.piece->copies[flight.copy].unchecked |= job.chunks;
    return true;
  }
  history_.Note(job.file(), job.stripe, job.chunks, outcome.bad);
  if (!request.ended()) {
    request.missing_chunks -= std::popcount(job.chunks & ~outcome.bad);
    if (outcome.bad != 0) {
      if (flight.of.piece->waiting == 0) QueueOf(request).push_front(flight.of);
      flight.of.piece->waiting |= outcome.bad;
      Reject(flight.of, flight.copy, outcome.bad, outcome.fault);
    }
  }
  // Of an original that nothing covers for, the error says it all.
  const bool covered =
      (outcome.bad == 0 || (!request.error && !request.cancelled)) && !job.source->file->remote();
  if (!outcome.fault.empty() && (job.share != nullptr || covered))
    Warn(flight.drive, outcome.fault);
  WarnOfCoveredOriginals(request);
  return request.ended();
}

std::vector<ReadScheduler::DeferredCheck> ReadScheduler::TakeChecks(ReadRequest& request) {
  std::vector<DeferredCheck> checks;
  if (request.ended()) return checks;
  for (ReadRequest::Piece& piece : request.pieces) {
    for (size_t copy = 0; copy < piece.copies.size(); ++copy) {
      const ChunkSet chunks = std::exchange(piece.copies[copy].unchecked, 0);
      if (chunks == 0) continue;
      checks.push_back({{0, piece.source, piece.copies[copy].share, piece.stripe, chunks,
                         request.memory, piece.memory_shift},
                        &piece,
                        copy});
    }
  }
  return checks;
}

void ReadScheduler::Checked(const std::shared_ptr<ReadRequest>& request, const DeferredCheck& check,
                            const Outcome& outcome) {
  const ReadJob& job = check.job;
  history_.Note(job.file(), job.stripe, job.chunks, outcome.bad);
  if (request->ended()) return;
  request->missing_chunks -= std::popcount(job.chunks & ~outcome.bad);
  WarnOfCoveredOriginals(*request);
  if (outcome.bad == 0) return;
  if (job.share != nullptr) {
    Warn(check.piece->copies[check.copy].drive, outcome.fault);
  } else {
    check.piece->original_fault = outcome.fault;
  }
  check.piece->waiting |= outcome.bad;
  request->check_time = CheckTime::kOnArrival;
  Hurry(request);
}

std::vector<DriveTraffic> ReadScheduler::Traffic(double now) const {
  std::vector<DriveTraffic> traffic;
  traffic.reserve(drives_.size());
  for (const Drive& drive : drives_) {
    traffic.push_back({drive.path, drive.bytes, drive.throughput.busy_seconds(now)});
  }
  return traffic;
}

}  // namespace sluice
