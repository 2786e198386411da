// The views that operations take: Tensor for activations, which are always float32, and Matrix for
// weights in any format. Neither owns its memory. A Buffer is a Tensor that does.
#pragma once

#include <cstddef>
#include <memory>

#include "backend/formats/fp8.h"
#include "backend/formats/weight_format.h"
#include "base/check.h"

namespace sluice {

class PendingChecks;

// A view of float32 rows in a back end's memory. Only the back end may dereference `data`.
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
  // Returns the same floats, cut into rows of `width`. The tensor must be contiguous.
  Tensor Reshaped(size_t width) const {
    SLUICE_CHECK(stride == cols && cols % width == 0);
    return {data, rows * (cols / width), width, width};
  }

  // Returns this tensor's only row as each of `count` rows, for an operation to read.
  Tensor Repeated(size_t count) const {
    SLUICE_CHECK(rows == 1);
    return {data, count, cols, 0};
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

// A view of a row-major weight matrix [outputs, inputs]. Published bytes may have any alignment;
// packed ones are aligned to 4.
struct Matrix {
  WeightFormat format = WeightFormat::kBf16;
  const std::byte* data = nullptr;
  const std::byte* scales = nullptr;
  size_t rows = 0;
  size_t cols = 0;
  // A view in the format kPacked keeps `data` at the start of the whole matrix, which has `tiles`
  // tiles, and begins `first_weight` weights into it.
  size_t tiles = 0;
  size_t first_weight = 0;
  size_t first_extra = 0;  // For a copy of only some tiles: the words of extras before them.
  bool on_device = false;
  fp8::Blocks blocks;  // For the format kFp8.
  // It is set if some bytes are fresh from a drive, and their checksums are not yet compared.
  PendingChecks* pending_checks = nullptr;

  // The bytes of one row's codes and of the scales that it has to itself. A packed matrix has
  // neither.
  size_t row_bytes() const { return TraitsOf(format).CodeBytes(cols); }
  size_t row_scales() const { return TraitsOf(format).ScaleBytes(cols); }
  // The bytes from `scales` to the end of the last row's.
  size_t scale_bytes() const {
    if (format != WeightFormat::kFp8 || rows == 0) return rows * row_scales();
    return blocks.ScalesOffset(rows - 1, cols) + blocks.ScalesAcross(cols) * blocks.scale_bytes();
  }
  // Whether BF16 holds each weight exactly.
  constexpr bool fits_bf16() const {
    return format == WeightFormat::kFp8 ? blocks.scales_are_powers_of_two()
                                        : format != WeightFormat::kInt8;
  }

  Matrix Rows(size_t first, size_t count) const {
    SLUICE_CHECK(first + count <= rows);
    Matrix part = *this;
    part.rows = count;
    if (format == WeightFormat::kPacked) {
      part.first_weight += first * cols;
    } else if (format == WeightFormat::kFp8) {
      part.data += first * row_bytes();
      part.scales += blocks.ScalesOffset(first, cols);
      part.blocks.first_row = (blocks.first_row + first) % (size_t{1} << blocks.log_rows);
    } else {
      part.data += first * row_bytes();
      part.scales += first * row_scales();
    }
    return part;
  }
};

}  // namespace sluice
