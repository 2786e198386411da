#include "weights/drives/read_scheduler.h"

#include "os/paths.h"

namespace sluice {
namespace {

// Two reads at a time keep a drive busy, and more only commit it sooner. A fast drive gets more all
// the same, to cover the time that a thread takes to wake.
constexpr size_t kMinReads = 2;
constexpr size_t kMaxReads = 8;
constexpr double kWakeSeconds = 3e-3;
// A read of an expert's scales or of a table's row takes a drive's latency and hardly any of its
// bandwidth. So such reads have a limit of their own.
constexpr uint64_t kSmallReadBytes = 32 << 10;
constexpr size_t kMaxSmallReads = 16;

// Planning looks at this many stripes, enough to see a layer's experts for a token or two.
constexpr size_t kPlannedStripes = 32;
// Each prefetch read delays a needed one by no more than this, or than one chunk's time.
constexpr double kPrefetchSeconds = 3e-4;
// A prefetch of large experts has at most kMinReads under way, since more would delay the needed
// reads. With small experts a layer is so short that a prefetch needs the drive's whole speed.
constexpr size_t kSmallExpertBytes = 16 << 20;
constexpr size_t kSmallExpertPrefetches = 4;
// A drive that seems too slow to be of use is tried again after this many times a chunk's time.
constexpr double kRestChunks = 50;
constexpr double kMinRestSeconds = 2;

const Stripe& StripeOf(const ReadRequest::StripeRead& read) {
  return read.source->chunks.stripes()[read.stripe];
}

ChunkSet LowestChunks(ChunkSet chunks, size_t count) {
  ChunkSet rest = chunks;
  for (; count > 0; --count) rest &= rest - 1;
  return chunks & ~rest;
}

}  // namespace

// Returns the index of the drive that holds `share`, or the original if that is null. A drive is
// added at its first use.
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
                                                Urgency urgency, CheckTime check_time) {
  auto request = std::make_shared<ReadRequest>(
      ReadRequest{.memory = std::make_shared<Pages>(std::move(memory)),
                  .urgency = urgency,
                  .check_time = check_time});
  for (const auto& [source, pages, memory_offset] : reads) {
    const ByteRange whole = source->chunks.Widen(pages);
    SLUICE_CHECK(whole.bytes == pages.bytes &&
                 memory_offset + pages.bytes <= request->memory->size());
    for (const auto& [stripe, chunks] : source->chunks.Cover(pages)) {
      ReadRequest::StripeRead read = {
          .source = source,
          .stripe = stripe,
          .memory_shift = static_cast<int64_t>(memory_offset - pages.offset),
          .wanted = chunks,
          .waiting = chunks,
          .copies = {{DriveOf(*source, nullptr), nullptr, chunks}}};
      for (const ShareFile& share : source->shares) {
        const ChunkSet held = share.map[stripe].chunks & chunks;
        if (held != 0) read.copies.push_back({DriveOf(*source, &share), &share, held});
      }
      request->stripe_reads.push_back(std::move(read));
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
  for (ReadRequest::StripeRead& read : request->stripe_reads) {
    if (read.waiting != 0) QueueOf(*request).push_back({request, &read});
  }
}

void ReadScheduler::Dequeue(const ReadRequest& request) {
  std::erase_if(QueueOf(request),
                [&](const Queued& queued) { return queued.request.get() == &request; });
}

void ReadScheduler::Prioritize(const std::shared_ptr<ReadRequest>& request) {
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
  const bool fast = drive.throughput.seconds_under_way() < kWakeSeconds;
  return drive.jobs - drive.small_reads < kMaxJobs &&
         (drive.live_reads() < kMinReads ||
          (fast && drive.large_reads() < kMaxReads && drive.small_reads < kMaxSmallReads));
}

void ReadScheduler::EndSmallRead(ActiveJob& active) {
  if (std::exchange(active.small, false)) --drives_[active.job.drive].small_reads;
}

// Fills `candidates_` with what each copy can give of the waiting chunks of `read`. `backlogs` has
// the seconds until each drive is free.
void ReadScheduler::FindCandidates(const ReadRequest::StripeRead& read,
                                   std::span<const double> backlogs) {
  candidates_.clear();
  ChunkSet trusted = 0;
  for (const auto& [drive, share, untried, unchecked] : read.copies) {
    const auto& file = share != nullptr ? share->file : read.source->file;
    const ChunkSet suspect =
        drives_[drive].hung_jobs > 0 ? ~ChunkSet{0} : history_.Suspect(file, read.stripe);
    candidates_.push_back(
        {.available = read.waiting & untried & ~suspect,
         .first = share != nullptr ? share->map[read.stripe].first : 0,
         .seconds_per_chunk = drives_[drive].throughput.SecondsFor(StripeOf(read).chunk_bytes),
         .busy_seconds = backlogs[drive]});
    trusted |= candidates_.back().available;
  }
  // Chunks that no sound copy has are asked of one that has failed before, and of a hanging drive
  // last.
  for (const bool hanging : {false, true}) {
    const ChunkSet orphaned = read.waiting & ~trusted;
    for (size_t i = 0; i < candidates_.size(); ++i) {
      if ((drives_[read.copies[i].drive].hung_jobs > 0) != hanging) continue;
      candidates_[i].available |= orphaned & read.copies[i].untried;
      trusted |= candidates_[i].available;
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
      const std::vector<ReadRequest::Copy>& copies = queued.read->copies;
      const size_t copy =
          std::ranges::find(copies, drive, &ReadRequest::Copy::drive) - copies.begin();
      if (copy == copies.size()) continue;
      if (planned++ == kPlannedStripes) return std::nullopt;
      FindCandidates(*queued.read, backlogs);
      SplitStripe(candidates_);
      for (size_t i = 0; i < copies.size(); ++i)
        backlogs[copies[i].drive] = candidates_[i].busy_seconds;

      const StripeCopy& own = candidates_[copy];
      const bool rested =
          idle_seconds > std::max(kMinRestSeconds, kRestChunks * own.seconds_per_chunk);
      const ChunkSet chunks =
          own.assigned == 0 && rested ? LowestChunks(own.available, 1) : own.assigned;
      if (chunks != 0) return {{queued, copy, chunks}};
    }
  }
  return std::nullopt;
}

ReadJob ReadScheduler::Begin(const Choice& choice, double now) {
  ReadRequest& request = *choice.entry.request;
  ReadRequest::StripeRead& read = *choice.entry.read;
  const ReadRequest::Copy& copy = read.copies[choice.copy];
  Drive& drive = drives_[copy.drive];
  ChunkSet chunks = choice.chunks;
  if (request.urgency == Urgency::kPrefetch) {
    const double fitting =
        kPrefetchSeconds / drive.throughput.SecondsFor(StripeOf(read).chunk_bytes);
    chunks =
        LowestChunks(chunks, static_cast<size_t>(std::clamp<double>(fitting, 1, kStripeChunks)));
  }
  read.waiting &= ~chunks;
  if (read.waiting == 0) {
    QueueOf(request).erase(std::ranges::find(QueueOf(request), &read, &Queued::read));
  }

  const uint64_t bytes = StripeOf(read).BytesOf(chunks);
  drive.throughput.Begin(bytes, now);
  ++drive.jobs;
  const bool small = bytes <= kSmallReadBytes;
  drive.small_reads += small ? 1 : 0;
  ++request.jobs;
  request.bytes_begun += bytes;
  constexpr double kHangFactor = 8;
  const bool defers_check = request.check_time == CheckTime::kOnUse && !read.source->file->remote();
  const ActiveJob active = {
      .entry = choice.entry,
      .job = {++jobs_begun_, read.source, copy.share, read.stripe, chunks, request.memory,
              read.memory_shift, defers_check, copy.drive, request.urgency},
      .copy = choice.copy,
      .bytes = bytes,
      .allowed_seconds =
          std::max(timeouts_.hang_seconds, kHangFactor * drive.throughput.Backlog(now)),
      .small = small};
  return active_jobs_.emplace(active.job.id, active).first->second.job;
}

std::optional<ReadJob> ReadScheduler::NextJob(double now) {
  // The drives with the fewest reads under way choose first.
  for (size_t reads = 0; reads < kMaxReads + kMaxSmallReads; ++reads) {
    for (size_t drive = 0; drive < drives_.size(); ++drive) {
      if (drives_[drive].live_reads() != reads || !CanTakeJob(drives_[drive])) continue;
      const std::optional<Choice> choice = Choose(drive, now);
      if (!choice) continue;
      const ReadRequest& request = *choice->entry.request;
      const size_t prefetches =
          request.memory->size() <= kSmallExpertBytes ? kSmallExpertPrefetches : kMinReads;
      if (request.urgency == Urgency::kPrefetch && drives_[drive].large_reads() >= prefetches)
        continue;
      return Begin(*choice, now);
    }
  }
  return std::nullopt;
}

void ReadScheduler::ReadReturned(const ReadJob& job, bool succeeded, double now) {
  ActiveJob& active = active_jobs_.at(job.id);
  EndSmallRead(active);
  Drive& drive = drives_[active.job.drive];
  drive.throughput.End(active.bytes, succeeded, now);
  if (succeeded) drive.bytes += active.bytes;
}

bool ReadScheduler::Finished(const ReadJob& job, const ReadOutcome& outcome) {
  const ActiveJob active = std::move(active_jobs_.extract(job.id).mapped());
  Drive& drive = drives_[active.job.drive];
  --drive.jobs;
  drive.hung_jobs -= active.hung ? 1 : 0;
  drive.given_up_jobs -= active.given_up ? 1 : 0;
  // A disowned job's memory may have been discarded under it, so its checksums mean nothing.
  if (!active.entry.request) return false;

  ReadRequest& request = *active.entry.request;
  --request.jobs;
  if (outcome.unchecked) {
    active.entry.read->copies[active.copy].unchecked |= job.chunks;
    return true;
  }
  history_.Note(job.file(), job.stripe, job.chunks, outcome.bad);
  if (!request.ended()) {
    request.missing_chunks -= std::popcount(job.chunks & ~outcome.bad);
    if (outcome.bad != 0) {
      if (active.entry.read->waiting == 0) QueueOf(request).push_front(active.entry);
      active.entry.read->waiting |= outcome.bad;
      Reject(active.entry, active.copy, outcome.bad, outcome.fault);
    }
  }
  // An original whose fault no other copy makes up for gets no warning, since the error reports it.
  const bool covered =
      (outcome.bad == 0 || (!request.error && !request.cancelled)) && !job.source->file->remote();
  if (!outcome.fault.empty() && (job.share != nullptr || covered))
    Warn(active.job.drive, outcome.fault);
  WarnOfCoveredOriginals(request);
  return request.ended();
}

std::vector<ReadScheduler::DeferredCheck> ReadScheduler::DeferredChecks(ReadRequest& request) {
  std::vector<DeferredCheck> checks;
  if (request.ended()) return checks;
  for (ReadRequest::StripeRead& read : request.stripe_reads) {
    for (size_t copy = 0; copy < read.copies.size(); ++copy) {
      const ChunkSet chunks = read.copies[copy].unchecked;
      if (chunks == 0) continue;
      checks.push_back({{0, read.source, read.copies[copy].share, read.stripe, chunks,
                         request.memory, read.memory_shift},
                        &read,
                        copy});
    }
  }
  return checks;
}

void ReadScheduler::Checked(const std::shared_ptr<ReadRequest>& request, const DeferredCheck& check,
                            const ReadOutcome& outcome) {
  const ReadJob& job = check.job;
  check.read->copies[check.copy].unchecked &= ~job.chunks;
  history_.Note(job.file(), job.stripe, job.chunks, outcome.bad);
  if (request->ended()) return;
  request->missing_chunks -= std::popcount(job.chunks & ~outcome.bad);
  WarnOfCoveredOriginals(*request);
  if (outcome.bad == 0) return;
  if (job.share != nullptr) {
    Warn(check.read->copies[check.copy].drive, outcome.fault);
  } else {
    check.read->original_fault = outcome.fault;
  }
  check.read->waiting |= outcome.bad;
  request->check_time = CheckTime::kOnArrival;
  Prioritize(request);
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
