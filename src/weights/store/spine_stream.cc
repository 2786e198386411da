#include "weights/store/spine_stream.h"

#include <algorithm>

#include "base/rounding.h"

namespace sluice {
namespace {

size_t SizeOfSpare(const FencedPages& spare) { return spare.pages.size(); }

}  // namespace

void SpineStream::Reset(const SpinePlan& plan, std::span<const BlockSizes> sizes) {
  while (!window_.empty()) window_.pop_back();
  allowance_bytes_ = plan.buffer_bytes;
  largest_bytes_ = plan.largest_streamed_bytes;
  used_bytes_ = 0;
  spares_.clear();
  streamed_.clear();
  for (size_t block = 0; block < plan.resident.size(); ++block) {
    if (plan.streamed[block]) streamed_.push_back({block, sizes[block].streamed});
  }
}

Transfer* SpineStream::Advance(size_t from) {
  const size_t first =
      std::ranges::lower_bound(streamed_, from, {}, &Streamed::block) - streamed_.begin();
  for (; !window_.empty() && window_.front().index != first; window_.pop_front()) {
    ReturnBuffer(window_.front());
  }
  for (size_t index = first + window_.size(); index < streamed_.size(); ++index) {
    std::optional<Pages> memory = TakeBuffer(streamed_[index].bytes, window_.size() < 2);
    if (!memory) break;
    const size_t bytes = memory->size();
    window_.push_back({index, bytes, start_(streamed_[index].block, std::move(*memory))});
  }
  return window_.empty() ? nullptr : window_.front().transfer.get();
}

const Transfer* SpineStream::Find(size_t block) const {
  for (const Reading& reading : window_) {
    if (streamed_[reading.index].block == block) return reading.transfer.get();
  }
  return nullptr;
}

std::optional<Pages> SpineStream::TakeBuffer(size_t bytes, bool urgent) {
  Pages memory;
  const auto spare = std::ranges::lower_bound(spares_, bytes, {}, SizeOfSpare);
  if (spare != spares_.end()) {
    if (!urgent && !spare->ready()) return std::nullopt;
    memory = spare->Reclaim();
    spares_.erase(spare);
  } else {
    // Packed blocks of one shape differ a little, and should fit each other's buffers.
    bytes = std::min(RoundUp(bytes, DivideUp(largest_bytes_, 16)), largest_bytes_);
    size_t held = used_bytes_;
    for (const FencedPages& each : spares_) held += each.pages.size();
    if ((urgent ? used_bytes_ : held) + bytes > allowance_bytes_) return std::nullopt;
    for (; held + bytes > allowance_bytes_; spares_.erase(spares_.begin())) {
      held -= spares_.front().pages.size();
    }
    memory = memory_.AllocatePages(bytes);
  }
  used_bytes_ += memory.size();
  return memory;
}

void SpineStream::ReturnBuffer(const Reading& reading) {
  Pages memory = reading.transfer->TakeMemory();
  used_bytes_ -= reading.buffer_bytes;
  if (memory.size() == 0) return;
  const auto place = std::ranges::lower_bound(spares_, memory.size(), {}, SizeOfSpare);
  spares_.insert(place, {std::move(memory), memory_.FenceWeights()});
}

}  // namespace sluice
