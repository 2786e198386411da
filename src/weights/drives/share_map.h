// Which chunks of a file one share holds, and where they lie in the share's own file. See "Chunks
// and arcs" in docs/formats.md.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "weights/drives/chunks.h"

namespace sluice {

// A stretch of every stripe, in units of 1 / kWhole of it. It wraps around at the stripe's end.
struct Arc {
  static constexpr uint32_t kWhole = 1 << 16;

  uint32_t begin = 0;
  uint32_t length = 0;

  double fraction() const { return static_cast<double>(length) / kWhole; }
  bool valid() const { return begin < kWhole && length <= kWhole; }
  bool operator==(const Arc&) const = default;
};

// What one share holds of one file.
struct Cut {
  Arc experts, spine;

  Arc Of(Use use) const {
    return use == Use::kExpert ? experts : use == Use::kSpine ? spine : Arc();
  }
  bool empty() const { return experts.length == 0 && spine.length == 0; }
  bool operator==(const Cut&) const = default;
};

// The chunks lie after a page of header, stripe after stripe.
class ShareMap {
 public:
  // What the share holds of one stripe.
  struct Holding {
    ChunkSet chunks = 0;
    uint64_t offset = 0;  // Where those chunks start in the share's file.
    uint32_t first = 0;   // The chunk at `offset`.

    uint64_t OffsetOf(const Stripe& stripe, size_t chunk) const {
      return offset + (chunk + stripe.chunks() - first) % stripe.chunks() * stripe.chunk_bytes;
    }
    // Splits `wanted` in two parts in the file's order, where the chunks before `first` come last.
    // Consecutive chunks within a part are consecutive in the file too.
    std::array<ChunkSet, 2> PartsOf(ChunkSet wanted) const {
      return {wanted & ~ChunkRun(0, first), wanted & ChunkRun(0, first)};
    }
  };

  ShareMap(const ChunkMap& chunks, const Cut& cut);

  const Cut& cut() const { return cut_; }
  const Holding& operator[](size_t stripe) const { return holdings_[stripe]; }
  uint64_t file_bytes() const { return file_bytes_; }

 private:
  Cut cut_;
  std::vector<Holding> holdings_;
  uint64_t file_bytes_ = kPageBytes;
};

}  // namespace sluice
