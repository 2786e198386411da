#pragma once

#include <cstddef>
#include <span>

#include "weights/drives/chunks.h"

namespace sluice {

// One copy of a stripe, in the bidding for its chunks.
struct Bid {
  ChunkSet offered = 0;
  size_t first = 0;  // A share reads on from this chunk, so that its part is in one piece.
  double seconds_per_chunk = 0;
  double busy_seconds = 0;  // Until its drive is free. SplitStripe adds what it wins.
  ChunkSet won = 0;
};

// Gives each chunk to the copy that would have it soonest. The first bid is the original's, which
// takes what no share offers, and then the ends of the shares that would finish last.
void SplitStripe(std::span<Bid> bids);

}  // namespace sluice
