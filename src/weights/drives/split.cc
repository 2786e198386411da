#include "weights/drives/split.h"

#include <bit>

namespace sluice {
namespace {

// The first of `chunks`, going round the stripe from the chunk `from`.
ChunkSet FirstOf(ChunkSet chunks, size_t from) {
  const int turn = static_cast<int>(from);
  return std::rotl(ChunkRun(std::countr_zero(std::rotr(chunks, turn)), 1), turn);
}

// The last of `chunks`, going round the stripe from the chunk `from`.
ChunkSet LastOf(ChunkSet chunks, size_t from) {
  const int turn = static_cast<int>(from);
  return std::rotl(std::bit_floor(std::rotr(chunks, turn)), turn);
}

ChunkSet NextForOriginal(std::span<const StripeCopy> candidates, ChunkSet left) {
  const ChunkSet possible = candidates[0].available & left;
  ChunkSet shared = 0;
  const StripeCopy* last = nullptr;
  double last_end = -1;
  for (const StripeCopy& share : candidates.subspan(1)) {
    shared |= share.available;
    const double end =
        share.busy_seconds + std::popcount(share.available & left) * share.seconds_per_chunk;
    if ((share.available & possible) == 0 || end <= last_end) continue;
    last = &share;
    last_end = end;
  }
  if ((possible & ~shared) != 0 || last == nullptr) return LastOf(possible & ~shared, 0);
  return LastOf(last->available & possible, last->first);
}

}  // namespace

void SplitStripe(std::span<StripeCopy> candidates) {
  ChunkSet left = 0;
  for (const StripeCopy& copy : candidates) left |= copy.available;
  const auto end_of = [](const StripeCopy& copy) {
    return copy.busy_seconds + copy.seconds_per_chunk;
  };
  for (;;) {
    StripeCopy* soonest = nullptr;
    for (StripeCopy& copy : candidates) {
      if ((copy.available & left) == 0) continue;
      if (soonest == nullptr || end_of(copy) < end_of(*soonest)) soonest = &copy;
    }
    if (soonest == nullptr) return;
    const ChunkSet chunk = soonest == candidates.data()
                               ? NextForOriginal(candidates, left)
                               : FirstOf(soonest->available & left, soonest->first);
    soonest->assigned |= chunk;
    soonest->busy_seconds = end_of(*soonest);
    left &= ~chunk;
  }
}

}  // namespace sluice
