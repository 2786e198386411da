#include "backend/offload/staging_ring.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/rounding.h"

namespace sluice {

StagingRing::StagingRing(Device& device, size_t bytes)
    : device_(device),
      slot_bytes_(RoundDown(bytes / kSlots, UploadLayout::kAlignment)),
      memory_(device.Allocate(bytes)) {}

size_t StagingRing::FittingRows(const Matrix& weights) const {
  size_t rows = weights.rows;
  while (rows > 0) {
    const size_t bytes = UploadLayout::Bytes(weights.Rows(0, rows));
    if (bytes <= slot_bytes_) break;
    rows = rows * slot_bytes_ / bytes;
  }
  return rows;
}

void StagingRing::Load(std::span<const MatMulArgs> matmuls, Orientation orientation) {
  loads_.clear();  // An error may have left some behind.
  orientation_ = orientation;
  for (MatMulArgs rest : matmuls) {
    for (size_t rows = 0; (rows = FittingRows(rest.weights)) < rest.weights.rows;) {
      if (rows == 0 || orientation == Orientation::kTransposed) {
        Fail(ErrorKind::kMemory, "this model's layers are too wide for so little --gpu-memory.");
      }
      Add(rest.Outputs(0, rows));
      rest = rest.Outputs(rows, rest.weights.rows - rows);
    }
    Add(rest);
  }
  for (size_t i = 0; i < std::min(kSlots, loads_.size()); ++i) Send(loads_[i]);
}

void StagingRing::Add(const MatMulArgs& matmul) {
  const size_t bytes = UploadLayout::Bytes(matmul.weights);
  if (loads_.empty() || bytes > loads_.back().layout.room_bytes()) {
    loads_.push_back(
        {next_slot_, UploadLayout({memory_.get() + next_slot_ * slot_bytes_, slot_bytes_})});
    next_slot_ = (next_slot_ + 1) % kSlots;
  }
  loads_.back().matmuls.emplace_back(matmul).weights = loads_.back().layout.Add(matmul.weights);
  sent_bytes_ += bytes;
}

void StagingRing::Send(SlotLoad& load) {
  load.sent = sent_.emplace_back(device_.Send(load.layout.uploads(), emptied_[load.slot]));
}

void StagingRing::MatMul() {
  for (; !loads_.empty(); loads_.pop_front()) {
    const SlotLoad& load = loads_.front();
    device_.WorkAfter(load.sent);
    device_.MatMul(load.matmuls, orientation_);
    emptied_[load.slot] = device_.RecordFence();
    if (loads_.size() > kSlots) Send(loads_[kSlots]);
  }
}

StagingRing::UploadStats StagingRing::Finish() {
  UploadStats stats = {.bytes = std::exchange(sent_bytes_, 0)};
  for (const FencePtr& sent : std::exchange(sent_, {})) {
    sent->Wait();
    stats.copy_seconds += sent->copy_seconds();
  }
  return stats;
}

}  // namespace sluice
