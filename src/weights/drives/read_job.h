#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "base/thread_pool.h"
#include "os/pages.h"
#include "weights/drives/source.h"

namespace sluice {

// Some chunks of one stripe, from one copy. It keeps alive all that it touches, since a read that
// hangs may end long after it was given up.
struct ReadJob {
  uint64_t id = 0;
  std::shared_ptr<const Source> source;
  const ShareFile* share = nullptr;  // Null for the original.
  size_t stripe = 0;
  ChunkSet chunks = 0;
  std::shared_ptr<Pages> memory;
  int64_t memory_shift = 0;  // From an offset in the original to that in `memory`.
  bool defers_check = false;

  const std::shared_ptr<const File>& file() const { return share ? share->file : source->file; }
  uint64_t FileOffsetOf(size_t chunk) const;
};

struct Outcome {
  ChunkSet bad = 0;
  // Names the file and offset of a bad chunk, or else of one that was right at the second attempt.
  std::string fault;
  bool unchecked = false;  // All was delivered, and the check is left to CheckChunks.
};

std::string ChecksumFault(const File& file, ByteRange chunk);
// Follows the fault of a read that no copy could serve.
inline constexpr std::string_view kNoGoodCopy =
    "There is no good copy. If you have replaced the model, start Sluice again. Otherwise run "
    "`sluice verify`.";

// Checks chunks that are in the job's memory, and reads nothing. `helpers` may be null.
Outcome CheckChunks(const ReadJob& job, ChunkSet chunks, ThreadPool* helpers);

// Reads the chunks and checks them. In between it calls `landed` with whether the drive delivered.
Outcome Perform(const ReadJob& job, ThreadPool* helpers, const std::function<void(bool)>& landed);

}  // namespace sluice
