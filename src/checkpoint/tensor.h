#pragma once

#include <cstddef>
#include <cstdint>

namespace sluice {

// The element types that weights come in.
enum class DType : uint8_t { kF32, kBf16, kU8 };

// Where a checked tensor's bytes lie. Seen as a matrix: the first dimension, by all the others.
struct TensorRef {
  uint64_t offset = 0;  // From the start of the shard's file.
  uint32_t rows = 0;
  uint32_t cols = 0;
  uint32_t shard = 0;  // Index into the checkpoint's files.
  DType dtype = DType::kU8;

  // False for a tensor that this configuration does not have.
  explicit operator bool() const { return rows != 0; }
  uint64_t elements() const { return uint64_t{rows} * cols; }
  size_t element_bytes() const { return dtype == DType::kF32 ? 4 : dtype == DType::kBf16 ? 2 : 1; }
  uint64_t bytes() const { return elements() * element_bytes(); }
  TensorRef Row(size_t row) const {
    return {offset + row * cols * element_bytes(), 1, cols, shard, dtype};
  }
};

}  // namespace sluice
