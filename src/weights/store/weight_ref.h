// Where a weight matrix lies in a model's files, and in which format. A family's file makes these,
// and the store turns them into views that a back end can multiply by.
#pragma once

#include <cstdint>

#include "backend/formats/fp8.h"
#include "backend/formats/weight_format.h"
#include "weights/safetensors/tensor_ref.h"

namespace sluice {

struct WeightRef {
  WeightFormat format = WeightFormat::kBf16;
  uint32_t rows = 0;  // The number of outputs.
  uint32_t cols = 0;  // The number of inputs, counted in weights and not in bytes.
  TensorRef codes;
  TensorRef scales;    // Empty if the format has none.
  fp8::Blocks blocks;  // For the format kFp8.

  static WeightRef Bf16(const TensorRef& tensor) {
    return {WeightFormat::kBf16, tensor.rows, tensor.cols, tensor};
  }

  // False for a matrix that the model does not have.
  explicit operator bool() const { return rows != 0; }
};

// The three matrices of a gated MLP, whether it is dense, a shared expert or a routed one.
struct MlpWeights {
  WeightRef gate, up, down;
};

}  // namespace sluice
