#pragma once

#include <memory>
#include <span>
#include <vector>

#include "backend/offload/device_block.h"
#include "os/pages.h"
#include "weights/store/block.h"

namespace sluice {

// BF16 tensors of a small model beside the store's, read at once and held while this lives.
class HeldWeights {
 public:
  // `device` may be null. It and the files must outlive this.
  HeldWeights(std::span<const std::shared_ptr<const File>> shards, Device* device)
      : shards_(shards), device_(device) {}

  // These throw kIo or kMemory.
  Matrix OnHost(const TensorRef& tensor);
  Matrix OnDevice(const TensorRef& tensor);
  // It is not kept.
  std::vector<float> Floats(const TensorRef& tensor) const;

 private:
  Matrix Read(const TensorRef& tensor, Pages& memory) const;

  std::span<const std::shared_ptr<const File>> shards_;
  Device* device_;
  std::vector<Pages> on_host_;
  std::vector<DeviceBlock> on_device_;
};

}  // namespace sluice
