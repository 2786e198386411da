#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "backend/offload/device.h"

namespace sluice {

// Lays matrices of the host's out in a piece of a device's memory, aligned as its kernels need
// them, and lists the shipments that will put them there. Formats stay as they are.
class UploadLayout {
 public:
  static constexpr size_t kAlignment = 128;

  // What Add takes for it.
  static size_t Bytes(const Matrix& matrix);
  static size_t Bytes(std::span<const Matrix> matrices);

  explicit UploadLayout(std::span<std::byte> room) : room_(room) {}

  size_t room_bytes() const { return room_.size(); }
  std::span<const HostToDeviceCopy> uploads() const { return uploads_; }

  // `matrix` may be some rows of a larger one. Returns it as it will be on the device.
  Matrix Add(const Matrix& matrix);

 private:
  std::span<std::byte> room_;
  std::vector<HostToDeviceCopy> uploads_;
};

}  // namespace sluice
