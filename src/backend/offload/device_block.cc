#include "backend/offload/device_block.h"

#include "backend/offload/upload_layout.h"

namespace sluice {

uint64_t DeviceBlock::MaxBytes(const Device& device, size_t host_bytes, size_t matrices) {
  return device.Footprint(host_bytes + matrices * UploadLayout::kAlignment);
}

uint64_t DeviceBlock::Bytes(const Device& device, std::span<const Matrix> matrices) {
  return device.Footprint(UploadLayout::Bytes(matrices));
}

DeviceBlock::DeviceBlock(Device& device, std::span<const Matrix> matrices)
    : DeviceBlock(device, matrices, std::nullopt) {}

DeviceBlock::DeviceBlock(Device& device, std::span<const Matrix> matrices,
                         std::optional<DeviceBlock> replaced)
    : size_(UploadLayout::Bytes(matrices)), bytes_(device.Footprint(size_)) {
  FencePtr unused;  // Queued work may still read what is replaced.
  if (replaced && replaced->size_ == size_) {
    memory_ = std::move(replaced->memory_);
    unused = device.RecordFence();
  } else {
    replaced.reset();
    memory_ = device.Allocate(size_);
  }
  UploadLayout layout({memory_.get(), size_});
  for (const Matrix& matrix : matrices) matrices_.push_back(layout.Add(matrix));
  sent_ = device.Send(layout.uploads(), unused);
}

}  // namespace sluice
