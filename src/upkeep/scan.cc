#include "upkeep/scan.h"

#include <algorithm>
#include <cstring>

#include "base/rounding.h"
#include "drives/job.h"
#include "io/pages.h"

namespace sluice {
namespace {

constexpr size_t kWindowBytes = size_t{16} << 20;
// A chunk may begin in the window before.
constexpr size_t kCarriedBytes = ChunkMap::kLargestStripeBytes / kStripeChunks;

struct ChunkPlace {
  ByteRange pages;
  size_t stripe;
  size_t chunk;
};

std::vector<ChunkPlace> ChunksByEnd(const ChunkMap& map) {
  std::vector<ChunkPlace> places;
  for (size_t stripe = 0; stripe < map.stripes().size(); ++stripe) {
    for (size_t chunk = 0; chunk < map.stripes()[stripe].chunks(); ++chunk) {
      places.push_back({map.stripes()[stripe].PagesOf(chunk, 1), stripe, chunk});
    }
  }
  std::ranges::stable_sort(places, {}, [](const ChunkPlace& place) { return place.pages.end(); });
  return places;
}

}  // namespace

std::optional<std::vector<uint64_t>> Scan(const Source& source, const ScanListener& listener,
                                          Work& work) {
  const File& file = *source.file;
  const std::vector<ChunkPlace> places = ChunksByEnd(source.chunks);
  auto place = places.begin();
  std::vector<uint64_t> sums(places.size());
  const Pages buffer(kCarriedBytes + std::min(kWindowBytes, RoundUp(file.size(), kPageBytes)));
  std::byte* const window = buffer.data() + kCarriedBytes;
  for (uint64_t at = 0; at < file.size(); at += kWindowBytes) {
    if (work.stopped) return std::nullopt;
    if (at > 0) std::memcpy(buffer.data(), window + kWindowBytes - kCarriedBytes, kCarriedBytes);
    const size_t bytes = std::min<uint64_t>(kWindowBytes, file.size() - at);
    const size_t whole = RoundUp(bytes, kPageBytes);
    file.ReadPages(at, {window, whole});
    std::fill(window + bytes, window + whole, std::byte{0});
    listener.on_bytes({window, bytes});
    for (; place != places.end() && place->pages.end() <= at + whole; ++place) {
      const Stripe& stripe = source.chunks.stripes()[place->stripe];
      const std::byte* chunk = window + static_cast<ptrdiff_t>(place->pages.offset - at);
      sums[stripe.first_chunk + place->chunk] = source.SumOf(stripe, place->chunk, chunk);
      listener.on_chunk(place->stripe, place->chunk, {chunk, place->pages.bytes});
    }
    work.done_bytes += bytes;
  }
  return sums;
}

std::string FirstDifference(const Source& source, std::span<const uint64_t> sums) {
  if (source.sums.empty()) return "";
  for (const Stripe& stripe : source.chunks.stripes()) {
    for (size_t chunk = 0; chunk < stripe.chunks(); ++chunk) {
      const size_t i = stripe.first_chunk + chunk;
      if (sums[i] != source.sums[i]) return ChecksumFault(*source.file, stripe.PagesOf(chunk, 1));
    }
  }
  return "";
}

}  // namespace sluice
