// What the store asks of the drives, and the scheduler's record of how far each request has got.
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/error.h"
#include "os/pages.h"
#include "weights/drives/source.h"

namespace sluice {

// Whole chunks of one region, as ChunkMap::Widen gives them, and where in the buffer they go.
struct PageRead {
  std::shared_ptr<const Source> source;
  ByteRange pages;
  size_t memory_offset = 0;
};

// The scheduler serves these in their order.
enum class Urgency {
  kNeeded,    // The pass waits for it, or is about to.
  kAhead,     // It will be needed later.
  kPrefetch,  // It may never be needed. It is read in small parts, to give way at once.
};

// When a request's bytes are compared with their checksums. A check on arrival is a trip through
// memory of its own, and delays the threads that keep the drives busy. On use, a matmul on the CPU
// can check the bytes while it has them in its cache.
enum class CheckTime { kOnArrival, kOnUse };

// The state of some reads into one buffer. Only the ReadScheduler changes it.
struct ReadRequest {
  // A drive that holds some of a stripe.
  struct Copy {
    size_t drive = 0;
    const ShareFile* share = nullptr;  // Null for the original.
    ChunkSet untried = 0;    // The chunks that it holds, and has not failed for this request.
    ChunkSet unchecked = 0;  // The chunks that it has delivered, to be checked on use.
  };

  // The part of the request that lies in one stripe.
  struct StripeRead {
    std::shared_ptr<const Source> source;
    size_t stripe = 0;
    int64_t memory_shift = 0;  // As in ReadJob.
    ChunkSet wanted = 0;
    ChunkSet waiting = 0;        // The wanted chunks that are neither read nor being read.
    std::vector<Copy> copies;    // The first is the original.
    std::string original_fault;  // Why the original failed, if it has.
  };

  std::shared_ptr<Pages> memory;  // It is replaced if a read into it hangs.
  Urgency urgency = Urgency::kNeeded;
  CheckTime check_time = CheckTime::kOnArrival;
  std::vector<StripeRead> stripe_reads;
  size_t missing_chunks = 0;  // The chunks not yet delivered and checked.
  size_t jobs = 0;            // The jobs that are writing to `memory`.
  uint64_t bytes_begun = 0;
  bool cancelled = false;
  std::optional<Error> error;

  bool ended() const { return missing_chunks == 0 || error || cancelled; }
  // Whether every chunk is in `memory`, checked or not.
  bool arrived() const {
    size_t unchecked = 0;
    for (const StripeRead& read : stripe_reads) {
      for (const Copy& copy : read.copies) unchecked += std::popcount(copy.unchecked);
    }
    return missing_chunks == 0 || missing_chunks == unchecked;
  }
};

}  // namespace sluice
