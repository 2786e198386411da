#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "backend/tensor.h"
#include "weights/drives/read_request.h"
#include "weights/store/weight_ref.h"

namespace sluice {

// Tensors that are read and kept together, and how they lie in one piece of memory: as the pages
// of their files, so that direct reads put them in place and nothing is copied.
class Block {
 public:
  // Consecutive pages of one shard.
  struct Run {
    uint32_t shard;
    ByteRange pages;
    size_t memory_offset;
  };

  // Empty tensors are left out.
  explicit Block(std::vector<TensorRef> tensors);
  static Block OfMatrices(std::vector<WeightRef> matrices);

  // In the order of the files.
  std::span<const TensorRef> tensors() const { return tensors_; }
  // In the order that OfMatrices was given them.
  std::span<const WeightRef> matrices() const { return matrices_; }
  std::span<const Run> runs() const { return runs_; }
  // Whole pages.
  size_t memory_bytes() const { return memory_bytes_; }
  uint64_t tensor_bytes() const { return tensor_bytes_; }

  std::vector<PageRead> Reads(const Sources& shards) const;
  // `tensor` must be one of the block's.
  size_t OffsetOf(const TensorRef& tensor) const;
  size_t IndexOf(const TensorRef& tensor) const;

 private:
  std::vector<TensorRef> tensors_;
  std::vector<WeightRef> matrices_;
  std::vector<Run> runs_;
  size_t memory_bytes_ = 0;
  uint64_t tensor_bytes_ = 0;
};

// How a block lies in memory once it is packed.
struct PackedLayout {
  uint64_t bytes = 0;             // Whole pages.
  std::vector<uint64_t> offsets;  // Of each tensor.
};

// A block in memory. Whoever hands it out says how long it stays there.
class Weights {
 public:
  Weights(const Block& block, const std::byte* memory, const PackedLayout* packed = nullptr)
      : block_(&block), memory_(memory), packed_(packed) {}
  // `matrices` has a view for each of the block's, in their order.
  Weights(const Block& block, std::span<const Matrix> matrices)
      : block_(&block), matrices_(matrices) {}

  // Packing changes the format of a BF16 matrix, and leaves every other as it is published.
  Matrix operator()(const WeightRef& weights) const;
  std::vector<Matrix> All() const;

 private:
  const std::byte* DataOf(const TensorRef& tensor) const;

  const Block* block_;
  const std::byte* memory_ = nullptr;
  const PackedLayout* packed_ = nullptr;
  std::span<const Matrix> matrices_;
};

// `data` is what MatrixPacker has rounded the tensor to.
Matrix Int8Matrix(const TensorRef& tensor, const std::byte* data);

// Of a BF16 matrix in the host's memory.
std::vector<float> Widened(const Matrix& matrix);

}  // namespace sluice
