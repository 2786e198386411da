// Remembers which chunks of which files have failed, so that a file is asked for them again only if
// no other copy has them.
#pragma once

#include <cstddef>
#include <map>
#include <memory>

#include "weights/drives/chunks.h"

namespace sluice {

// The ReadScheduler owns the history. Not thread-safe.
class FaultHistory {
 public:
  // Records that a read of the chunks `asked` of a stripe failed for the chunks `bad`.
  void Note(const std::shared_ptr<const File>& file, size_t stripe, ChunkSet asked, ChunkSet bad) {
    if (bad == 0 && !files_.contains(file)) return;
    Faults& faults = files_[file];
    if (bad != 0) faults.chunks[stripe] |= bad;
    faults.total_failures_in_a_row = bad == asked ? faults.total_failures_in_a_row + 1 : 0;
  }

  // The chunks of the stripe that have failed, or all if the file's last few reads failed wholly.
  ChunkSet Suspect(const std::shared_ptr<const File>& file, size_t stripe) const {
    const auto faults = files_.find(file);
    if (faults == files_.end()) return 0;
    if (faults->second.total_failures_in_a_row >= kMaxInARow) return ~ChunkSet{0};
    const auto chunks = faults->second.chunks.find(stripe);
    return chunks == faults->second.chunks.end() ? 0 : chunks->second;
  }

 private:
  static constexpr size_t kMaxInARow = 4;

  struct Faults {
    std::map<size_t, ChunkSet> chunks;  // By stripe.
    size_t total_failures_in_a_row = 0;
  };

  std::map<std::shared_ptr<const File>, Faults> files_;
};

}  // namespace sluice
