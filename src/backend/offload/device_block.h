#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "backend/offload/device.h"

namespace sluice {

// A copy of some matrices in a device's memory.
class DeviceBlock {
 public:
  // The most that a block of `host_bytes` and so many matrices takes of the device's budget.
  static uint64_t MaxBytes(const Device& device, size_t host_bytes, size_t matrices);
  static uint64_t Bytes(const Device& device, std::span<const Matrix> matrices);

  // Starts sending them. Throws kMemory beyond the device's budget.
  DeviceBlock(Device& device, std::span<const Matrix> matrices);

  // Before the matrices are used, or pinned originals change.
  void AwaitArrival() const { sent_->Wait(); }
  // In the order that they were given.
  std::span<const Matrix> matrices() const { return matrices_; }
  uint64_t bytes() const { return bytes_; }

 private:
  uint64_t bytes_;
  Device::Memory memory_;
  std::vector<Matrix> matrices_;
  FencePtr sent_;
};

}  // namespace sluice
