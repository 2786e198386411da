#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "os/storage.h"

// How a file is cut up for checksums and shares.
namespace sluice {

// Some of one stripe's chunks, as bits.
using ChunkSet = uint64_t;
inline constexpr size_t kStripeChunks = 64;

constexpr ChunkSet ChunkRun(size_t first, size_t count) {
  return count == 0 ? 0 : ~ChunkSet{0} >> (kStripeChunks - count) << first;
}

// Calls fn(first, count) for each run of neighbours in `chunks`.
template <typename Fn>
void ForEachRun(ChunkSet chunks, const Fn& fn) {
  while (chunks != 0) {
    const size_t first = std::countr_zero(chunks);
    const size_t count = std::countr_one(chunks >> first);
    fn(first, count);
    chunks &= ~ChunkRun(first, count);
  }
}

enum class Use : uint8_t { kExpert, kSpine, kLookup };

// Whole pages that are wanted together. Neighbours may have a page in common.
struct Region {
  ByteRange pages;
  Use use;
};

// One of K3's experts, or as much of a larger region: what the drives read a share each of.
struct Stripe {
  ByteRange pages;
  uint32_t chunk_bytes = 0;  // Whole pages. The last chunk may have fewer.
  uint32_t first_chunk = 0;  // Counted through the file.
  Use use = Use::kLookup;

  size_t chunks() const { return (pages.bytes + chunk_bytes - 1) / chunk_bytes; }
  ByteRange PagesOf(size_t first, size_t count) const;
  uint64_t BytesOf(ChunkSet set) const;
};

struct StripePart {
  size_t stripe;
  ChunkSet chunks;
};

class ChunkMap {
 public:
  static constexpr size_t kLargestStripeBytes = kStripeChunks * 68 * kPageBytes;

  ChunkMap() = default;
  explicit ChunkMap(std::vector<Region> regions);

  std::span<const Stripe> stripes() const { return stripes_; }
  size_t chunk_count() const { return chunk_count_; }
  // Equal for equal maps.
  uint64_t Fingerprint() const;

  // The chunks that hold `bytes`, which must lie within one region.
  std::vector<StripePart> Cover(ByteRange bytes) const;
  // The pages of those chunks.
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
