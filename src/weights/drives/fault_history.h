#pragma once

#include <cstddef>
#include <map>
#include <memory>

#include "weights/drives/chunks.h"

namespace sluice {

// What has failed before, and should be asked only for chunks that nothing else offers.
class FaultHistory {
 public:
  void Note(const std::shared_ptr<const File>& file, size_t stripe, ChunkSet asked, ChunkSet bad) {
    if (bad == 0 && !files_.contains(file)) return;
    Faults& faults = files_[file];
    if (bad != 0) faults.chunks[stripe] |= bad;
    faults.total_failures_in_a_row = bad == asked ? faults.total_failures_in_a_row + 1 : 0;
  }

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
