#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/error.h"
#include "os/pages.h"
#include "weights/drives/source.h"

// What is asked of the drives.
namespace sluice {

// Whole chunks of one region, as ChunkMap::Widen gives them, and where they go.
struct PageRead {
  std::shared_ptr<const Source> source;
  ByteRange pages;
  size_t memory_offset = 0;
};

enum class Urgency {
  kNeeded,    // The pass waits for it, or is about to.
  kAhead,     // It will be needed later.
  kPrefetch,  // It may never be. Read in small parts, so that it gives way at once.
};

// When needed and guessed reads are checked. If the pass runs on the processor, a check on arrival
// takes cores from it and delays the threads that keep the drives busy. On use, the check fills the
// time in which the pass waits for its other misses. Reads ahead are always checked on arrival.
enum class CheckTime { kOnArrival, kOnUse };

// Reads into one piece of memory. Only the scheduler changes it.
struct ReadRequest {
  // A drive that holds some of a piece. The first is the original's.
  struct Copy {
    size_t drive = 0;
    const ShareFile* share = nullptr;
    ChunkSet untried = 0;    // What it holds, and has not failed to deliver to this order.
    ChunkSet unchecked = 0;  // What it has delivered, to be checked on use.
  };

  // What is wanted of one stripe.
  struct Piece {
    std::shared_ptr<const Source> source;
    size_t stripe = 0;
    int64_t memory_shift = 0;
    ChunkSet wanted = 0;
    ChunkSet waiting = 0;  // Neither read nor being read.
    std::vector<Copy> copies;
    std::string original_fault;
  };

  std::shared_ptr<Pages> memory;  // Another takes its place if a read into it hangs.
  Urgency urgency = Urgency::kNeeded;
  CheckTime check_time = CheckTime::kOnArrival;
  std::vector<Piece> pieces;
  size_t missing_chunks = 0;  // Counting those that are unchecked.
  size_t jobs = 0;            // Under way into `memory`.
  uint64_t bytes_begun = 0;
  bool cancelled = false;
  std::optional<Error> error;

  bool ended() const { return missing_chunks == 0 || error || cancelled; }
};

}  // namespace sluice
