#include "weights/store/spare_memory.h"

#include <algorithm>

#include "base/rounding.h"

namespace sluice {
namespace {

size_t SizeOfSpare(const FencedPages& spare) { return spare.pages.size(); }

}  // namespace

void SpareMemory::Reset(size_t allowance_bytes, size_t largest_bytes) {
  allowance_bytes_ = allowance_bytes;
  largest_bytes_ = largest_bytes;
  lent_bytes_ = 0;
  spares_.clear();
}

std::optional<Pages> SpareMemory::Take(size_t bytes, bool urgent) {
  Pages memory;
  const auto spare = std::ranges::lower_bound(spares_, bytes, {}, SizeOfSpare);
  if (spare != spares_.end()) {
    if (!urgent && !spare->ready()) return std::nullopt;
    memory = spare->Reclaim();
    spares_.erase(spare);
  } else {
    // Packed blocks of one shape differ a little, and should fit each other's memory.
    bytes = std::min(RoundUp(bytes, DivideUp(largest_bytes_, 16)), largest_bytes_);
    size_t held = lent_bytes_;
    for (const FencedPages& each : spares_) held += each.pages.size();
    if ((urgent ? lent_bytes_ : held) + bytes > allowance_bytes_) return std::nullopt;
    for (; held + bytes > allowance_bytes_; spares_.erase(spares_.begin())) {
      held -= spares_.front().pages.size();
    }
    memory = memory_.AllocatePages(bytes);
  }
  lent_bytes_ += memory.size();
  return memory;
}

void SpareMemory::Return(size_t lent_bytes, Pages memory) {
  lent_bytes_ -= lent_bytes;
  if (memory.size() == 0) return;
  const auto place = std::ranges::lower_bound(spares_, memory.size(), {}, SizeOfSpare);
  spares_.insert(place, {std::move(memory), memory_.FenceWeights()});
}

}  // namespace sluice
