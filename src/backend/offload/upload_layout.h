// Places matrices from the host's memory in a range of a GPU's memory, aligned as its kernels need
// them, and lists the copies that will put them there. The matrices keep their formats.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "backend/offload/device.h"

namespace sluice {

class UploadLayout {
 public:
  static constexpr size_t kAlignment = 128;

  // The room that Add takes for `matrix`, with the padding that aligns the next.
  static size_t Bytes(const Matrix& matrix);
  static size_t Bytes(std::span<const Matrix> matrices);

  explicit UploadLayout(std::span<std::byte> room) : room_(room) {}

  size_t room_bytes() const { return room_.size(); }
  std::span<const HostToDeviceCopy> uploads() const { return uploads_; }

  // Returns the view that `matrix` will have on the device. It may be some rows of a larger one.
  Matrix Add(const Matrix& matrix);

 private:
  std::span<std::byte> room_;
  std::vector<HostToDeviceCopy> uploads_;
};

}  // namespace sluice
