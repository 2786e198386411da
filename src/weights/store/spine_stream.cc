#include "weights/store/spine_stream.h"

#include <algorithm>

namespace sluice {

void SpineStream::Reset(const SpinePlan& plan, std::span<const BlockSizes> sizes) {
  while (!window_.empty()) window_.pop_back();
  memory_.Reset(plan.transit_bytes, plan.largest_streamed_bytes);
  streamed_.clear();
  for (size_t block = 0; block < plan.resident.size(); ++block) {
    if (plan.streamed[block]) streamed_.push_back({block, sizes[block].streamed});
  }
}

const Transfer* SpineStream::Advance(size_t from) {
  const size_t first =
      std::ranges::lower_bound(streamed_, from, {}, &Streamed::block) - streamed_.begin();
  for (; !window_.empty() && window_.front().index != first; window_.pop_front()) {
    memory_.Return(window_.front().lent_bytes, window_.front().transfer->TakeMemory());
  }
  for (size_t index = first + window_.size(); index < streamed_.size(); ++index) {
    std::optional<Pages> memory = memory_.Take(streamed_[index].bytes, window_.size() < 2);
    if (!memory) break;
    const size_t bytes = memory->size();
    window_.push_back({index, bytes, start_(streamed_[index].block, std::move(*memory))});
  }
  return window_.empty() ? nullptr : window_.front().transfer.get();
}

}  // namespace sluice
