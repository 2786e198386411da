// A Block is the unit in which weights are read and cached: the tensors of one expert, or of one
// part of the spine. Weights gives views of a block's matrices once it is in memory.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "backend/tensor.h"
#include "weights/drives/read_request.h"
#include "weights/store/weight_ref.h"

namespace sluice {

// A block lies in one buffer as the pages of its files, so that direct reads put its tensors in
// place and nothing is copied.
class Block {
 public:
  // Consecutive pages of one shard, and where they lie in the block's buffer.
  struct Run {
    uint32_t shard;
    ByteRange pages;
    size_t memory_offset;
  };

  // Both of these leave out empty tensors.
  explicit Block(std::vector<TensorRef> tensors);
  static Block OfMatrices(std::vector<WeightRef> matrices);

  // The tensors, sorted by shard and offset.
  std::span<const TensorRef> tensors() const { return tensors_; }
  // The matrices, in the order in which OfMatrices was given them.
  std::span<const WeightRef> matrices() const { return matrices_; }
  std::span<const Run> runs() const { return runs_; }
  // The size of a buffer that holds the block, which is a whole number of pages.
  size_t memory_bytes() const { return memory_bytes_; }
  uint64_t tensor_bytes() const { return tensor_bytes_; }

  // The reads that fill such a buffer.
  std::vector<PageRead> Reads(const Sources& shards) const;
  // The offset of `tensor` in the buffer, and its index in tensors(). It must be the block's.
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
  uint64_t bytes = 0;             // A whole number of pages.
  std::vector<uint64_t> offsets;  // Where each of the block's tensors starts.
};

// A view of a block that is in memory. It owns nothing: the function that returns it says how long
// it stays valid.
class Weights {
 public:
  Weights(const Block& block, const std::byte* memory, const PackedLayout* packed = nullptr)
      : block_(&block), memory_(memory), packed_(packed) {}
  // `matrices` has a view for each of the block's, in their order.
  Weights(const Block& block, std::span<const Matrix> matrices)
      : block_(&block), matrices_(matrices) {}

  // Returns the view of one of the block's matrices. Packing changes the format of a BF16 matrix,
  // and leaves every other as it is published.
  Matrix operator()(const WeightRef& weights) const;
  // Returns a view of each of the block's matrices, in their order.
  std::vector<Matrix> All() const;

 private:
  const std::byte* DataOf(const TensorRef& tensor) const;

  const Block* block_;
  const std::byte* memory_ = nullptr;
  const PackedLayout* packed_ = nullptr;
  std::span<const Matrix> matrices_;
};

// A view of `tensor` as int8. `data` is what MatrixPacker has rounded the tensor to.
Matrix Int8Matrix(const TensorRef& tensor, const std::byte* data);

// Converts `matrix`, which must be BF16 and in the host's memory, to floats.
std::vector<float> Widened(const Matrix& matrix);

}  // namespace sluice
