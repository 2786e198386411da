#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "backend/tensor.h"
#include "checkpoint/tensor.h"
#include "io/storage.h"
#include "store/reader.h"

namespace sluice {

using Shards = std::span<const std::unique_ptr<File>>;

// Tensors that are read and kept together, and how they lie in one piece of memory: as the pages
// of their files, so that direct reads put them in place and nothing is copied.
class Block {
 public:
  // Empty tensors are left out.
  explicit Block(std::vector<TensorRef> tensors);

  // Whole pages.
  size_t memory_bytes() const { return memory_bytes_; }
  uint64_t tensor_bytes() const { return tensor_bytes_; }

  std::vector<PageRead> Reads(Shards shards, std::byte* memory) const;
  // `tensor` must be one of the block's.
  size_t OffsetOf(const TensorRef& tensor) const;

 private:
  struct Run {
    uint32_t shard;
    ByteRange pages;
    size_t memory_offset;
  };

  std::vector<Run> runs_;
  size_t memory_bytes_ = 0;
  uint64_t tensor_bytes_ = 0;
};

// A block in memory. Whoever hands it out says how long it stays there.
class Weights {
 public:
  Weights(const Block& block, const std::byte* memory) : block_(&block), memory_(memory) {}

  // BF16, or MXFP4 if it has `scales`.
  Matrix operator()(const TensorRef& weights, const TensorRef& scales = {}) const;

 private:
  const Block* block_;
  const std::byte* memory_;
};

}  // namespace sluice
