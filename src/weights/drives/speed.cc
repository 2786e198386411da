#include "weights/drives/speed.h"

#include <algorithm>
#include <cstring>

#include "base/hash.h"
#include "base/mutex.h"
#include "base/rounding.h"
#include "base/stopwatch.h"
#include "base/thread_pool.h"
#include "base/unique_key.h"
#include "os/pages.h"
#include "weights/drives/chunks.h"

namespace sluice {
namespace {

constexpr uint64_t kEnoughPasses = 8;

// The reads that one drive has completed.
struct Tally {
  struct Mark {
    double seconds = 0;
    uint64_t bytes = 0;
    size_t reads = 0;
  };

  uint64_t sample_bytes = 0;
  Mark all;
  // The totals at the first read to end after the warm-up, which a drive may spend waking or using
  // up burst credit, and at the first to end after the measuring time.
  std::optional<Mark> warm, last;

  void Add(uint64_t bytes, double now, double seconds) {
    all = {now, all.bytes + bytes, all.reads + 1};
    if (!warm && now >= seconds / 4) warm = all;
    if (!last && now >= seconds) last = all;
  }

  double Rate(size_t depth) const {
    const bool steady = warm && last && last->reads >= warm->reads + 2 * depth;
    return steady ? static_cast<double>(last->bytes - warm->bytes) / (last->seconds - warm->seconds)
                  : static_cast<double>(all.bytes) / all.seconds;
  }
};

// Reads a buffer's worth near `place`, an offset into `files` laid end to end. Returns the number
// of bytes read.
uint64_t ReadAnywhere(const DriveSample& files, uint64_t place, const Pages& buffer) {
  auto file = files.begin();
  for (; place >= RoundDown((*file)->size(), kPageBytes); ++file) {
    place -= RoundDown((*file)->size(), kPageBytes);
  }
  const uint64_t size = RoundDown((*file)->size(), kPageBytes);
  const uint64_t bytes = std::min<uint64_t>(size, buffer.size());
  (*file)->ReadPages(std::min<uint64_t>(RoundDown(place, kPageBytes), size - bytes),
                     {buffer.data(), bytes});
  return bytes;
}

}  // namespace

// The contents are random, since a drive may compress.
std::shared_ptr<const File> WriteProbe(Storage& storage, const std::filesystem::path& folder) {
  constexpr size_t kPieces = 32;
  std::vector<uint64_t> piece(1 << 20);
  const std::filesystem::path path = folder / fmt::format("sluice-probe-{}", UniqueKey());
  const std::unique_ptr<StagedFile> staged = storage.Stage(path);
  std::mt19937_64 random;
  for (size_t i = 0; i < kPieces; ++i) {
    std::ranges::generate(piece, std::ref(random));
    staged->Write(i * piece.size() * sizeof(uint64_t), std::as_bytes(std::span(piece)));
  }
  staged->Commit();
  std::shared_ptr<const File> file = storage.Open(path);
  storage.Remove(path);
  return file;
}

std::vector<double> MeasureDrives(std::span<const DriveSample> drives, double seconds,
                                  size_t depth) {
  std::vector<Tally> tallies(drives.size());
  std::vector<Pages> buffers;
  for (size_t d = 0; d < drives.size(); ++d) {
    for (const auto& file : drives[d]) {
      RefuseRemote(*file);
      tallies[d].sample_bytes += RoundDown(file->size(), kPageBytes);
    }
    for (size_t i = 0; i < depth; ++i) {
      buffers.emplace_back(
          std::min<uint64_t>(tallies[d].sample_bytes, ChunkMap::kLargestStripeBytes));
      std::memset(buffers.back().data(), 0, buffers.back().size());
    }
  }

  Mutex mutex;
  ThreadPool pool(buffers.size());
  const Stopwatch watch;
  const auto enough = [](const Tally& t) { return t.all.bytes >= kEnoughPasses * t.sample_bytes; };
  pool.Run(buffers.size(), [&](size_t index, size_t) {
    Tally& tally = tallies[index / depth];
    for (uint64_t draw = index << 32;; ++draw) {
      const uint64_t bytes =
          ReadAnywhere(drives[index / depth], Scramble(draw) % tally.sample_bytes, buffers[index]);
      const MutexLock lock(mutex);
      tally.Add(bytes, watch.seconds(), seconds);
      if (tally.last || std::ranges::all_of(tallies, enough)) return;
    }
  });
  std::vector<double> rates(tallies.size());
  std::ranges::transform(tallies, rates.begin(), [&](const Tally& t) { return t.Rate(depth); });
  return rates;
}

}  // namespace sluice
