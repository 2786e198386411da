// A copy of some weight matrices that stays in a discrete GPU's memory, such as a resident block of
// the spine or a cached expert. Only the thread that uses the back end may call it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "backend/offload/device.h"

namespace sluice {

class DeviceBlock {
 public:
  // An upper bound on what a copy of `matrices` matrices, of `host_bytes` in all, takes of the
  // device's budget. Bytes gives the exact figure.
  static uint64_t MaxBytes(const Device& device, size_t host_bytes, size_t matrices);
  static uint64_t Bytes(const Device& device, std::span<const Matrix> matrices);

  // Starts the upload. Throws kMemory beyond the device's budget. It takes over the memory of
  // `replaced` if that has the same size, since freeing and allocating take milliseconds.
  DeviceBlock(Device& device, std::span<const Matrix> matrices,
              std::optional<DeviceBlock> replaced);
  DeviceBlock(Device& device, std::span<const Matrix> matrices);

  // Waits for the upload. Call it before the copies are used, and before pinned originals change.
  void AwaitArrival() const { sent_->Wait(); }
  // The copies on the device, in the order in which the originals were given.
  std::span<const Matrix> matrices() const { return matrices_; }
  uint64_t bytes() const { return bytes_; }

 private:
  size_t size_;     // What was allocated.
  uint64_t bytes_;  // What that takes of the budget.
  Device::Memory memory_;
  std::vector<Matrix> matrices_;
  FencePtr sent_;
};

}  // namespace sluice
