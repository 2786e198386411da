#include "weights/drives/read_job.h"

#include <utility>
#include <vector>

#include "base/error.h"
#include "base/trace.h"

namespace sluice {
namespace {

const Stripe& StripeOf(const ReadJob& job) { return job.source->chunks.stripes()[job.stripe]; }

// Returns the fault, or an empty string if the read succeeded.
std::string ReadChunks(const ReadJob& job, size_t first, size_t count) {
  try {
    job.file()->ReadPages(job.FileOffsetOf(first), job.PlaceOf(first, count));
    return "";
  } catch (const Error& error) {
    return error.what();
  }
}

// Returns the fault, or an empty string if the chunk is good or its source has no checksums.
std::string CheckChunk(const ReadJob& job, size_t chunk) {
  if (job.IsGood(chunk)) return "";
  return ChecksumFault(*job.file(), {job.FileOffsetOf(chunk), job.PlaceOf(chunk, 1).size()});
}

void NoteFault(ReadOutcome& outcome, ChunkSet chunks, std::string fault) {
  if (fault.empty()) return;
  outcome.bad |= chunks;
  if (outcome.fault.empty()) outcome.fault = std::move(fault);
}

void TraceRead(const ReadJob& job, double begin) {
  if (!trace::Recording()) return;
  const char* name = job.urgency == Urgency::kNeeded  ? "read"
                     : job.urgency == Urgency::kAhead ? "read ahead"
                                                      : "prefetch";
  trace::Add({fmt::format("drive {}", job.drive + 1), name, begin, trace::Now(),
              StripeOf(job).BytesOf(job.chunks)});
}

}  // namespace

uint64_t ReadJob::FileOffsetOf(size_t chunk) const {
  return share != nullptr ? share->map[stripe].OffsetOf(StripeOf(*this), chunk)
                          : StripeOf(*this).PagesOf(chunk, 1).offset;
}

std::span<std::byte> ReadJob::PlaceOf(size_t first, size_t count) const {
  const ByteRange pages = StripeOf(*this).PagesOf(first, count);
  return {memory->data() + (static_cast<int64_t>(pages.offset) + memory_shift), pages.bytes};
}

bool ReadJob::IsGood(size_t chunk, decltype(&Checksum) checksum) const {
  const Stripe& own = StripeOf(*this);
  return source->sums.empty() || source->sums[own.first_chunk + chunk] ==
                                     source->SumOf(own, chunk, PlaceOf(chunk, 1).data(), checksum);
}

std::string ChecksumFault(const File& file, ByteRange chunk) {
  return fmt::format("the {} bytes at offset {} of {} differ from their recorded checksum.",
                     chunk.bytes, chunk.offset, file.path().string());
}

ReadOutcome CheckChunks(const ReadJob& job, ChunkSet chunks, ThreadPool* helpers) {
  if (job.source->sums.empty() || chunks == 0) return {};
  const trace::Span span(trace::kChecksums, "check", StripeOf(job).BytesOf(chunks));
  std::vector<size_t> numbers;
  for (; chunks != 0; chunks &= chunks - 1) numbers.push_back(std::countr_zero(chunks));
  std::vector<std::string> faults(numbers.size());
  const auto check = [&](size_t i) { faults[i] = CheckChunk(job, numbers[i]); };
  // One thread alone would take longer to check the chunks than a fast drive took to read them.
  if (helpers != nullptr) {
    helpers->RunErrand(numbers.size(), check);
  } else {
    for (size_t i = 0; i < numbers.size(); ++i) check(i);
  }
  ReadOutcome outcome;
  for (size_t i = 0; i < numbers.size(); ++i) {
    NoteFault(outcome, ChunkRun(numbers[i], 1), std::move(faults[i]));
  }
  return outcome;
}

ReadOutcome Perform(const ReadJob& job, ThreadPool* helpers,
                    const std::function<void(bool)>& on_read) {
  ReadOutcome outcome;
  const double begin = trace::Now();
  const ShareMap::Holding holding =
      job.share != nullptr ? job.share->map[job.stripe] : ShareMap::Holding();
  for (const ChunkSet chunks : holding.PartsOf(job.chunks)) {
    ForEachRun(chunks, [&](size_t at, size_t count) {
      NoteFault(outcome, ChunkRun(at, count), ReadChunks(job, at, count));
    });
  }
  TraceRead(job, begin);
  on_read(outcome.bad == 0);
  if (job.defers_check && outcome.bad == 0) return {.unchecked = true};
  ReadOutcome checked = CheckChunks(job, job.chunks & ~outcome.bad, helpers);
  NoteFault(outcome, checked.bad, std::move(checked.fault));

  // Try the bad chunks again one at a time: the fault may have passed, and a bad sector spoils only
  // its own chunk.
  for (ChunkSet suspect = std::exchange(outcome.bad, 0); suspect != 0; suspect &= suspect - 1) {
    const size_t chunk = std::countr_zero(suspect);
    std::string fault = ReadChunks(job, chunk, 1);
    if (fault.empty()) fault = CheckChunk(job, chunk);
    if (fault.empty()) continue;
    if (outcome.bad == 0) outcome.fault = std::move(fault);
    outcome.bad |= ChunkRun(chunk, 1);
  }
  return outcome;
}

}  // namespace sluice
