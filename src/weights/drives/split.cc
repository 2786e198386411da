#include "weights/drives/split.h"

#include <bit>

namespace sluice {
namespace {

ChunkSet FirstOf(ChunkSet chunks, size_t from) {
  const int turn = static_cast<int>(from);
  return std::rotl(ChunkRun(std::countr_zero(std::rotr(chunks, turn)), 1), turn);
}

ChunkSet LastOf(ChunkSet chunks, size_t from) {
  const int turn = static_cast<int>(from);
  return std::rotl(std::bit_floor(std::rotr(chunks, turn)), turn);
}

ChunkSet NextForOriginal(std::span<const Bid> bids, ChunkSet left) {
  const ChunkSet possible = bids[0].offered & left;
  ChunkSet shared = 0;
  const Bid* last = nullptr;
  double last_end = -1;
  for (const Bid& share : bids.subspan(1)) {
    shared |= share.offered;
    const double end =
        share.busy_seconds + std::popcount(share.offered & left) * share.seconds_per_chunk;
    if ((share.offered & possible) == 0 || end <= last_end) continue;
    last = &share;
    last_end = end;
  }
  if ((possible & ~shared) != 0 || last == nullptr) return LastOf(possible & ~shared, 0);
  return LastOf(last->offered & possible, last->first);
}

}  // namespace

void SplitStripe(std::span<Bid> bids) {
  ChunkSet left = 0;
  for (const Bid& bid : bids) left |= bid.offered;
  const auto end_of = [](const Bid& bid) { return bid.busy_seconds + bid.seconds_per_chunk; };
  for (;;) {
    Bid* soonest = nullptr;
    for (Bid& bid : bids) {
      if ((bid.offered & left) == 0) continue;
      if (soonest == nullptr || end_of(bid) < end_of(*soonest)) soonest = &bid;
    }
    if (soonest == nullptr) return;
    const ChunkSet chunk = soonest == bids.data()
                               ? NextForOriginal(bids, left)
                               : FirstOf(soonest->offered & left, soonest->first);
    soonest->won |= chunk;
    soonest->busy_seconds = end_of(*soonest);
    left &= ~chunk;
  }
}

}  // namespace sluice
