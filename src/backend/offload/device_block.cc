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
    : bytes_(Bytes(device, matrices)), memory_(device.Allocate(UploadLayout::Bytes(matrices))) {
  UploadLayout layout({memory_.get(), UploadLayout::Bytes(matrices)});
  for (const Matrix& matrix : matrices) matrices_.push_back(layout.Add(matrix));
  sent_ = device.Send(layout.uploads(), nullptr);
}

}  // namespace sluice
