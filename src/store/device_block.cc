#include "store/device_block.h"

#include "backend/cargo.h"

namespace sluice {

uint64_t DeviceBlock::MostBytes(const Device& device, size_t host_bytes, size_t matrices) {
  return device.Footprint(host_bytes + matrices * Cargo::kAlignment);
}

uint64_t DeviceBlock::Bytes(const Device& device, std::span<const Matrix> matrices) {
  return device.Footprint(Cargo::Bytes(matrices));
}

DeviceBlock::DeviceBlock(Device& device, std::span<const Matrix> matrices)
    : bytes_(Bytes(device, matrices)), memory_(device.Allocate(Cargo::Bytes(matrices))) {
  Cargo cargo({memory_.get(), Cargo::Bytes(matrices)});
  for (const Matrix& matrix : matrices) matrices_.push_back(cargo.Add(matrix));
  sent_ = device.Send(cargo.shipments(), nullptr);
}

}  // namespace sluice
