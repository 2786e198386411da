// The addresses of all blocks of one layer of the KV cache, for kernels that may read any of them.
#pragma once

#include <vector>

#include "backend/cuda/kernels/launch.cuh"

namespace sluice::cuda {

struct BlockTable {
  // Queues the table's upload into the workspace.
  BlockTable(const Queue& queue, Arena& arena, std::span<const Tensor> cache)
      : blocks(arena.Take<const float*>(cache.size())),
        stride(cache.empty() ? 0 : cache.front().stride) {
    std::vector<const float*> addresses;
    for (const Tensor& block : cache) addresses.push_back(block.data);
    UploadFew(queue, std::as_bytes(std::span(addresses)), blocks);
  }

  static size_t Bytes(std::span<const Tensor> cache) { return cache.size() * sizeof(float*); }

  constexpr const float* operator()(uint32_t block) const { return blocks[block]; }

  const float** blocks;
  uint32_t stride;
};

}  // namespace sluice::cuda
