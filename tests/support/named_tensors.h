// Finds a checkpoint's tensors by their published names, without the help of any family's file.
#pragma once

#include <string>

#include "model/checkpoint/checkpoint.h"
#include "weights/safetensors/tensor_catalog.h"

namespace sluice::test {

class NamedTensors {
 public:
  explicit NamedTensors(const Checkpoint& checkpoint)
      : prefix_(checkpoint.config.tensor_prefix),
        catalog_(SystemStorage(), {&checkpoint.folder, 1}, prefix_, /*allow_holes=*/true) {}

  // `name` follows the text model's prefix. The result is empty if there is no such tensor.
  TensorRef operator()(const std::string& name) {
    const std::optional<StoredTensor> stored = catalog_.Claim(prefix_ + name);
    if (!stored) return {};
    const auto& [dtype, shape] = *stored->form;
    return {stored->offset, static_cast<uint32_t>(shape[0]),
            static_cast<uint32_t>(Elements(shape) / shape[0]), stored->shard,
            dtype == "F32"    ? DType::kF32
            : dtype == "BF16" ? DType::kBf16
                              : DType::kU8};
  }

 private:
  std::string prefix_;
  TensorCatalog catalog_;
};

}  // namespace sluice::test
