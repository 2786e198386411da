#include "weights/drives/chunks.h"

#include <algorithm>
#include <tuple>

#include "base/error.h"
#include "base/hash.h"
#include "base/rounding.h"

namespace sluice {
namespace {

// A row of K3's embedding has 14 KB, and is read with the chunks around it.
constexpr size_t kLookupChunkBytes = 4 * kPageBytes;

size_t ChunkBytes(const Region& region) {
  if (region.use == Use::kLookup) return kLookupChunkBytes;
  const size_t stripes = DivideUp(region.pages.bytes, ChunkMap::kLargestStripeBytes);
  return RoundUp(DivideUp(region.pages.bytes, stripes * kStripeChunks), kPageBytes);
}

}  // namespace

ByteRange Stripe::PagesOf(size_t first, size_t count) const {
  const uint64_t begin = first * chunk_bytes;
  return {pages.offset + begin, std::min<uint64_t>(count * chunk_bytes, pages.bytes - begin)};
}

uint64_t Stripe::BytesOf(ChunkSet set) const {
  uint64_t bytes = 0;
  ForEachRun(set, [&](size_t first, size_t count) { bytes += PagesOf(first, count).bytes; });
  return bytes;
}

ChunkMap::ChunkMap(std::vector<Region> regions) {
  // Among regions that start together the shortest comes last, where Cover looks first.
  std::ranges::sort(regions, [](const Region& a, const Region& b) {
    return std::tie(a.pages.offset, b.pages.bytes, a.use) <
           std::tie(b.pages.offset, a.pages.bytes, b.use);
  });
  for (const Region& region : regions) {
    const ByteRange& pages = region.pages;
    if (!regions_.empty() && regions_.back().pages.offset == pages.offset &&
        regions_.back().pages.bytes == pages.bytes) {
      continue;
    }
    regions_.push_back({pages, stripes_.size()});
    const size_t chunk_bytes = ChunkBytes(region);
    for (uint64_t at = pages.offset; at < pages.end(); at += kStripeChunks * chunk_bytes) {
      stripes_.push_back({{at, std::min<uint64_t>(kStripeChunks * chunk_bytes, pages.end() - at)},
                          static_cast<uint32_t>(chunk_bytes),
                          static_cast<uint32_t>(chunk_count_),
                          region.use});
      chunk_count_ += stripes_.back().chunks();
    }
  }
}

uint64_t ChunkMap::Fingerprint() const {
  uint64_t hash = 0;
  for (const Stripe& stripe : stripes_) {
    for (const uint64_t value : {stripe.pages.offset, stripe.pages.bytes,
                                 uint64_t{stripe.chunk_bytes}, static_cast<uint64_t>(stripe.use)}) {
      hash = Scramble(hash ^ value);
    }
  }
  return hash;
}

std::vector<StripePart> ChunkMap::Cover(ByteRange bytes) const {
  auto region = std::ranges::upper_bound(regions_, bytes.offset, {},
                                         [](const Span& span) { return span.pages.offset; });
  do {
    SLUICE_CHECK(region != regions_.begin());
  } while ((--region)->pages.end() < bytes.end());

  const size_t chunk_bytes = stripes_[region->first_stripe].chunk_bytes;
  const size_t end = DivideUp(bytes.end() - region->pages.offset, chunk_bytes);
  std::vector<StripePart> parts;
  for (size_t chunk = (bytes.offset - region->pages.offset) / chunk_bytes; chunk < end;) {
    const size_t count = std::min(end, RoundUp(chunk + 1, kStripeChunks)) - chunk;
    parts.push_back(
        {region->first_stripe + chunk / kStripeChunks, ChunkRun(chunk % kStripeChunks, count)});
    chunk += count;
  }
  return parts;
}

ByteRange ChunkMap::PagesOf(const StripePart& part) const {
  return stripes_[part.stripe].PagesOf(std::countr_zero(part.chunks), std::popcount(part.chunks));
}

ByteRange ChunkMap::Widen(ByteRange bytes) const {
  const std::vector<StripePart> parts = Cover(bytes);
  const uint64_t begin = PagesOf(parts.front()).offset;
  return {begin, PagesOf(parts.back()).end() - begin};
}

}  // namespace sluice
