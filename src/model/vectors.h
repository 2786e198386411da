// Loads a model's small tensors, such as the gains of norms and the taps of convolutions, into the
// back end's memory as floats. Unlike weight matrices, they stay there for the model's life.
#pragma once

#include <functional>
#include <span>

#include "backend/backend.h"
#include "weights/store/store.h"

namespace sluice {

// Returns the floats of some small tensors, one after another, as Store::ReadFloats does.
using FloatReader = std::function<std::vector<float>(std::span<const TensorRef>)>;

class VectorLoader {
 public:
  VectorLoader(FloatReader read, Backend& backend) : read_(std::move(read)), backend_(backend) {}

  // Returns `tensor` as one row. In all these functions an empty tensor gives an empty result.
  Buffer Row(const TensorRef& tensor);
  // Returns one row with the element-wise product of `a` and `b`.
  Buffer Hadamard(const TensorRef& a, const TensorRef& b);
  Buffer Transposed(const TensorRef& tensor);
  // Returns the floats in the host's memory.
  std::vector<float> Floats(const TensorRef& tensor);

 private:
  Buffer Upload(std::span<const float> floats, size_t rows);

  FloatReader read_;
  Backend& backend_;
};

}  // namespace sluice
