#include "store/spine.h"

#include <algorithm>

namespace sluice {

Spine::Spine(Reader& reader, Shards shards, std::vector<Block> blocks)
    : reader_(reader), shards_(shards), blocks_(std::move(blocks)), resident_(blocks_.size()) {
  for (const Block& block : blocks_) sizes_.push_back(block.memory_bytes());
}

// From the last, so that no queued read starts while an earlier one is waited for.
Spine::~Spine() {
  while (!window_.empty()) window_.pop_back();
  while (!resident_.empty()) resident_.pop_back();
}

uint64_t Spine::tensor_bytes() const {
  uint64_t bytes = 0;
  for (const Block& block : blocks_) bytes += block.tensor_bytes();
  return bytes;
}

uint64_t Spine::streamed_tensor_bytes() const {
  uint64_t bytes = 0;
  for (size_t block = NextStreamed(0); block < blocks_.size(); block = NextStreamed(block + 1)) {
    bytes += blocks_[block].tensor_bytes();
  }
  return bytes;
}

size_t Spine::least_bytes() const { return *std::max_element(sizes_.begin(), sizes_.end()); }

void Spine::Fit(size_t allowance_bytes) {
  if (allowance_bytes == allowance_bytes_) return;
  allowance_bytes_ = allowance_bytes;
  SpinePlan plan = PlanSpine(sizes_, allowance_bytes);
  if (plan.resident != plan_.resident || plan.ring_bytes != plan_.ring_bytes) window_.clear();
  if (plan.ring_bytes != ring_.size()) ring_ = Pages();
  plan_ = std::move(plan);
  for (size_t block = 0; block < blocks_.size(); ++block) {
    if (!plan_.resident[block]) resident_[block].reset();
  }
}

// After an error the next call tries the drive again.
template <typename Fn>
auto Spine::ForgettingFailedReads(const Fn& fn) {
  try {
    return fn();
  } catch (...) {
    window_.clear();
    for (std::optional<Resident>& resident : resident_) {
      if (resident && !resident->transfer->succeeded()) resident.reset();
    }
    throw;
  }
}

size_t Spine::Load() {
  return ForgettingFailedReads([&] {
    size_t arrived = 0;
    for (size_t block = 0; block < blocks_.size(); ++block) {
      if (!plan_.resident[block]) continue;
      StartResident(block);
      if (resident_[block]->transfer->Done()) arrived += sizes_[block];
    }
    return arrived;
  });
}

std::optional<Weights> Spine::Get(size_t block) {
  return ForgettingFailedReads([&]() -> std::optional<Weights> {
    const bool resident = plan_.resident[block];
    if (resident) StartResident(block);
    ReadAhead(block);
    if (!(resident ? resident_[block]->transfer : window_.front().transfer)->Done()) {
      return std::nullopt;
    }
    return Weights(blocks_[block], resident ? resident_[block]->memory.data()
                                            : ring_.data() + window_.front().ring_offset);
  });
}

std::unique_ptr<Transfer> Spine::StartRead(size_t block, std::byte* memory) {
  bytes_read_ += blocks_[block].tensor_bytes();
  return reader_.Start(blocks_[block].Reads(shards_, memory), Urgency::kAhead);
}

void Spine::StartResident(size_t block) {
  if (resident_[block]) return;
  Pages memory(sizes_[block]);
  std::unique_ptr<Transfer> transfer = StartRead(block, memory.data());
  resident_[block].emplace(Resident{std::move(memory), std::move(transfer)});
}

size_t Spine::NextStreamed(size_t from) const {
  while (from < blocks_.size() && plan_.resident[from]) ++from;
  return from;
}

std::optional<size_t> Spine::RoomInRing(size_t bytes) const {
  if (window_.empty()) return 0;
  const size_t oldest = window_.front().ring_offset;
  const size_t end = window_.back().ring_offset + sizes_[window_.back().block];
  const bool wrapped = end <= oldest;
  if (end + bytes <= (wrapped ? oldest : ring_.size())) return end;
  if (!wrapped && bytes <= oldest) return 0;
  return std::nullopt;
}

// Stops at the end of the spine: another pass may never come.
void Spine::ReadAhead(size_t from) {
  const size_t first = NextStreamed(from);
  while (!window_.empty() && window_.front().block != first) window_.pop_front();
  if (ring_.size() != plan_.ring_bytes) ring_ = Pages(plan_.ring_bytes);
  for (size_t block = window_.empty() ? first : NextStreamed(window_.back().block + 1);
       block < blocks_.size(); block = NextStreamed(block + 1)) {
    const std::optional<size_t> offset = RoomInRing(sizes_[block]);
    if (!offset) break;
    window_.push_back({block, *offset, StartRead(block, ring_.data() + *offset)});
  }
}

}  // namespace sluice
