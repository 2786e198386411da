// One read that the scheduler has given to a drive, and the code that performs it and compares the
// bytes with their checksums.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "base/thread_pool.h"
#include "os/pages.h"
#include "weights/drives/read_request.h"

namespace sluice {

// A read of some chunks of one stripe, from one copy. It keeps alive all that it touches, since a
// read that hangs may end long after it was given up.
struct ReadJob {
  uint64_t id = 0;
  std::shared_ptr<const Source> source;
  const ShareFile* share = nullptr;  // Null if the original is read.
  size_t stripe = 0;
  ChunkSet chunks = 0;
  std::shared_ptr<Pages> memory;
  int64_t memory_shift = 0;   // Added to an offset in the original, it gives that in `memory`.
  bool defers_check = false;  // The checksums are compared later, when the bytes are used.
  size_t drive = 0;           // The scheduler's number for the drive that reads.
  Urgency urgency = Urgency::kNeeded;

  const std::shared_ptr<const File>& file() const { return share ? share->file : source->file; }
  uint64_t FileOffsetOf(size_t chunk) const;
  // Where in `memory` the `count` chunks from `first` on belong.
  std::span<std::byte> PlaceOf(size_t first, size_t count) const;
  // Whether the chunk in `memory` has its checksum, or the source has none.
  bool IsGood(size_t chunk, decltype(&Checksum) checksum = Checksum) const;
};

struct ReadOutcome {
  ChunkSet bad = 0;  // The chunks that could not be read, or failed their checksums.
  // Names the file and offset of a bad chunk, or else of one that was right at the second attempt.
  std::string fault;
  bool unchecked = false;  // All was delivered, and the check is left to CheckChunks.
};

// The message for a chunk of `file` that differs from its checksum.
std::string ChecksumFault(const File& file, ByteRange chunk);
// Ends the message of a read that no copy could serve.
inline constexpr std::string_view kNoGoodCopy =
    "There is no good copy. If you have replaced the model, start Sluice again. Otherwise run "
    "`sluice verify`.";

// Compares `chunks`, which are in the job's memory already, with their checksums. It reads nothing.
// `helpers` may be null.
ReadOutcome CheckChunks(const ReadJob& job, ChunkSet chunks, ThreadPool* helpers);

// Reads the job's chunks and checks them, and tries each bad one once more. Between the read and
// the check it calls `on_read` with whether the drive delivered. It blocks, and any thread may call
// it.
ReadOutcome Perform(const ReadJob& job, ThreadPool* helpers,
                    const std::function<void(bool)>& on_read);

}  // namespace sluice
