// How a file is cut up for reading. A chunk is the unit that has a checksum and that a share
// copies, and a stripe is the up to 64 chunks that are split among the drives at a time. See
// "Chunks and arcs" in docs/formats.md.
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "os/storage.h"

namespace sluice {

// A set of one stripe's chunks, with a bit for each.
using ChunkSet = uint64_t;
inline constexpr size_t kStripeChunks = 64;

// The set of `count` consecutive chunks that starts at `first`.
constexpr ChunkSet ChunkRun(size_t first, size_t count) {
  return count == 0 ? 0 : ~ChunkSet{0} >> (kStripeChunks - count) << first;
}

// Calls fn(first, count) for each run of consecutive chunks in `chunks`.
template <typename Fn>
void ForEachRun(ChunkSet chunks, const Fn& fn) {
  while (chunks != 0) {
    const size_t first = std::countr_zero(chunks);
    const size_t count = std::countr_one(chunks >> first);
    fn(first, count);
    chunks &= ~ChunkRun(first, count);
  }
}

// What a region holds. kLookup is for tensors that are read a little at a time, like the embedding.
enum class Use : uint8_t { kExpert, kSpine, kLookup };

// Whole pages of a file that are read together. Neighbouring regions may have a page in common.
struct Region {
  ByteRange pages;
  Use use;
};

// Up to 64 chunks of one region, such as one of K3's experts. The drives each read a part of it.
struct Stripe {
  ByteRange pages;
  uint32_t chunk_bytes = 0;  // A whole number of pages. The last chunk may be shorter.
  uint32_t first_chunk = 0;  // The number of its first chunk within the file.
  Use use = Use::kLookup;

  size_t chunks() const { return (pages.bytes + chunk_bytes - 1) / chunk_bytes; }
  ByteRange PagesOf(size_t first, size_t count) const;
  uint64_t BytesOf(ChunkSet set) const;
};

struct StripePart {
  size_t stripe;
  ChunkSet chunks;
};

// The stripes and chunks of one file. It never changes, so any thread may call it.
class ChunkMap {
 public:
  static constexpr size_t kLargestStripeBytes = kStripeChunks * 68 * kPageBytes;

  ChunkMap() = default;
  explicit ChunkMap(std::vector<Region> regions);

  std::span<const Stripe> stripes() const { return stripes_; }
  size_t chunk_count() const { return chunk_count_; }
  // A hash of the map, which stored checksums and shares are tied to.
  uint64_t Fingerprint() const;

  // The chunks that hold `bytes`, which must lie within one region.
  std::vector<StripePart> Cover(ByteRange bytes) const;
  // The pages of the chunks that hold `bytes`.
  ByteRange Widen(ByteRange bytes) const;
  ByteRange PagesOf(const StripePart& part) const;

 private:
  struct Span {
    ByteRange pages;
    size_t first_stripe;
  };

  std::vector<Span> regions_;
  std::vector<Stripe> stripes_;
  size_t chunk_count_ = 0;
};

}  // namespace sluice
