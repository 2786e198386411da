// Where a tensor's bytes lie in a model's shards. The tensor is seen as a matrix, whose rows are
// its first dimension and whose columns are all the others.
#pragma once

#include <cstddef>
#include <cstdint>

namespace sluice {

// The element types that weights come in, in the order in which safetensors files have them.
enum class DType : uint8_t { kI64, kF32, kBf16, kE8m0, kE4m3, kI8, kU8 };

struct TensorRef {
  uint64_t offset = 0;  // From the start of the shard's file.
  uint32_t rows = 0;
  uint32_t cols = 0;
  uint32_t shard = 0;  // Index into the checkpoint's files.
  DType dtype = DType::kU8;
  bool rounded = false;  // In the store's Catalog, marks a tensor to be held as int8.

  // False for a tensor that this configuration does not have.
  explicit operator bool() const { return rows != 0; }
  bool SamePlace(const TensorRef& other) const {
    return shard == other.shard && offset == other.offset;
  }
  uint64_t elements() const { return uint64_t{rows} * cols; }
  size_t element_bytes() const {
    return dtype == DType::kI64 ? 8 : dtype == DType::kF32 ? 4 : dtype == DType::kBf16 ? 2 : 1;
  }
  uint64_t bytes() const { return elements() * element_bytes(); }
  // Views the tensor as consecutive matrices of `part_rows` by `part_cols`, and returns the one at
  // `index`.
  TensorRef Part(size_t index, size_t part_rows, size_t part_cols) const {
    return {offset + index * part_rows * part_cols * element_bytes(),
            static_cast<uint32_t>(part_rows), static_cast<uint32_t>(part_cols), shard, dtype};
  }
  TensorRef Row(size_t row) const { return Part(row, 1, cols); }
};

}  // namespace sluice
