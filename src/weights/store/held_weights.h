// Weights of a small model beside the store's, such as a drafter or one layer of a vision tower.
// They are BF16, are read at once, and stay in memory for as long as their HeldWeights lives.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "backend/offload/device_block.h"
#include "os/storage.h"
#include "weights/safetensors/tensor_ref.h"

namespace sluice {

class HeldWeights {
 public:
  // The files and `memory` must outlive this.
  HeldWeights(std::span<const std::shared_ptr<const File>> shards, BackendMemory& memory)
      : shards_(shards), memory_(memory) {}

  // The most that OnBackend takes of a GPU's own budget, for `matrices` tensors of `bytes` in all.
  static uint64_t DeviceBytes(BackendMemory& memory, size_t bytes, size_t matrices);

  // Both read `tensor` and keep it, and throw kIo or kMemory. They differ only for a discrete GPU,
  // to which OnBackend uploads the tensor.
  Matrix OnHost(const TensorRef& tensor);
  Matrix OnBackend(const TensorRef& tensor);
  // Reads a tensor as floats, and does not keep it.
  std::vector<float> Floats(const TensorRef& tensor) const;

 private:
  Matrix Read(const TensorRef& tensor, Pages& pages) const;

  std::span<const std::shared_ptr<const File>> shards_;
  BackendMemory& memory_;
  std::vector<Pages> on_host_;
  std::vector<DeviceBlock> on_device_;
};

}  // namespace sluice
