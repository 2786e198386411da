#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

#include "backend/formats/int8.h"
#include "backend/formats/mxfp4.h"
#include "base/check.h"

namespace sluice {

// A view of float32 rows in a back end's memory. Only the back end may follow `data`.
struct Tensor {
  float* data = nullptr;
  size_t rows = 0;
  size_t cols = 0;
  size_t stride = 0;  // Floats from one row to the next.

  constexpr float* row(size_t index) const { return data + index * stride; }

  Tensor Rows(size_t first, size_t count) const {
    SLUICE_CHECK(first + count <= rows);
    return {row(first), count, cols, stride};
  }
  Tensor Cols(size_t first, size_t count) const {
    SLUICE_CHECK(first + count <= cols);
    return {data + first, rows, count, stride};
  }
  // The same floats, cut into rows of `width`.
  Tensor Reshaped(size_t width) const {
    SLUICE_CHECK(stride == cols && cols % width == 0);
    return {data, rows * (cols / width), width, width};
  }

  bool operator==(const Tensor&) const = default;
};

inline void CheckSameShape(const Tensor& a, const Tensor& b) {
  SLUICE_CHECK(a.rows == b.rows && a.cols == b.cols);
}

// A tensor that owns its memory. It must not outlive the back end that made it.
class Buffer : public Tensor {
 public:
  Buffer() = default;
  Buffer(const Tensor& view, std::shared_ptr<void> owner)
      : Tensor(view), owner_(std::move(owner)) {}
  Buffer(Buffer&&) = default;
  Buffer& operator=(Buffer&&) = default;

 private:
  std::shared_ptr<void> owner_;
};

enum class WeightFormat : uint8_t {
  kBf16,
  kMxfp4,   // Two E2M1 codes a byte, the even column low; one E8M0 scale for 32 columns.
  kPacked,  // BF16 in the form of backend/formats/packed.h.
  kInt8,    // That of backend/formats/int8.h.
};

// A view of a row-major weight matrix [outputs, inputs]. Published bytes may have any alignment;
// packed ones are aligned to 4.
struct Matrix {
  WeightFormat format = WeightFormat::kBf16;
  const std::byte* data = nullptr;
  const std::byte* scales = nullptr;
  size_t rows = 0;
  size_t cols = 0;
  // A packed view points at the whole matrix, of so many tiles, and starts this far into it.
  size_t tiles = 0;
  size_t first_weight = 0;
  size_t first_extra = 0;  // Where those tiles are a copy of some, the extras that it left out.
  bool on_device = false;

  // These two are in bytes, and not for a packed one.
  size_t row_bytes() const {
    return format == WeightFormat::kMxfp4  ? cols / 2
           : format == WeightFormat::kInt8 ? cols
                                           : cols * 2;
  }
  size_t row_scales() const {
    if (format == WeightFormat::kInt8) return int8::ScaleBytes(cols);
    return format == WeightFormat::kMxfp4 ? cols / kMxfp4GroupColumns : 0;
  }

  Matrix Rows(size_t first, size_t count) const {
    SLUICE_CHECK(first + count <= rows);
    Matrix part = *this;
    part.rows = count;
    if (format == WeightFormat::kPacked) {
      part.first_weight += first * cols;
    } else {
      part.data += first * row_bytes();
      part.scales += first * row_scales();
    }
    return part;
  }
};

}  // namespace sluice
