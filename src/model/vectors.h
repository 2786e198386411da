#pragma once

#include <functional>
#include <span>

#include "backend/backend.h"
#include "weights/store/store.h"

namespace sluice {

// Gives small tensors as floats, one after another, as Store::ReadFloats does.
using FloatReader = std::function<std::vector<float>(std::span<const TensorRef>)>;

// Brings a model's small tensors into the back end's memory as floats, where they stay.
class VectorLoader {
 public:
  VectorLoader(FloatReader read, Backend& backend) : read_(std::move(read)), backend_(backend) {}

  // One row. An empty tensor gives an empty buffer, here and below.
  Buffer Row(const TensorRef& tensor);
  // One row: the two tensors' product, element by element.
  Buffer Hadamard(const TensorRef& a, const TensorRef& b);
  Buffer Transposed(const TensorRef& tensor);
  // On the host.
  std::vector<float> Floats(const TensorRef& tensor);

 private:
  Buffer Upload(std::span<const float> floats, size_t rows);

  FloatReader read_;
  Backend& backend_;
};

}  // namespace sluice
