// A decoded image in memory.
#pragma once

#include <cstddef>
#include <cstdint>

#include "os/pages.h"

namespace sluice {

struct ImageSize {
  size_t width = 0;
  size_t height = 0;

  size_t area() const { return width * height; }
  bool operator==(const ImageSize&) const = default;
};

// Owns rows of RGBA pixels, with a byte for each channel and no padding between rows.
class Pixels {
 public:
  static constexpr size_t kChannels = 4;

  explicit Pixels(ImageSize size) : size_(size), memory_(size.area() * kChannels) {}

  ImageSize size() const { return size_; }
  size_t row_bytes() const { return size_.width * kChannels; }
  uint8_t* row(size_t y) const {
    return reinterpret_cast<uint8_t*>(memory_.data()) + y * row_bytes();
  }

 private:
  ImageSize size_;
  Pages memory_;
};

}  // namespace sluice
