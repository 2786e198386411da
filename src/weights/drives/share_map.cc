#include "weights/drives/share_map.h"

#include <algorithm>

#include "base/hash.h"

namespace sluice {

ShareMap::ShareMap(const ChunkMap& chunks, const Cut& cut) : cut_(cut) {
  holdings_.reserve(chunks.stripes().size());
  for (const Stripe& stripe : chunks.stripes()) {
    const Arc arc = cut.Of(stripe.use);
    const size_t all = stripe.chunks();
    // Each stripe rounds in its own way, but for all shares alike: arcs that meet never overlap,
    // and their lengths come out right on average.
    const uint64_t dither = Scramble(stripe.pages.offset) % Arc::kWhole;
    const auto chunk_at = [&](uint64_t place) { return (place * all + dither) / Arc::kWhole; };
    const size_t count = chunk_at(arc.begin + arc.length) - chunk_at(arc.begin);
    const size_t first = chunk_at(arc.begin) % all;
    const size_t before_end = std::min(count, all - first);
    holdings_.push_back({ChunkRun(first, before_end) | ChunkRun(0, count - before_end), file_bytes_,
                         static_cast<uint32_t>(first)});
    file_bytes_ += count * stripe.chunk_bytes;
  }
}

}  // namespace sluice
