#pragma once

#include <span>

#include "backend/backend.h"
#include "store/store.h"

namespace sluice {

// Brings a model's small tensors into the back end's memory as floats, where they stay.
class VectorLoader {
 public:
  VectorLoader(Store& store, Backend& backend) : store_(store), backend_(backend) {}

  // One row. An empty tensor gives an empty buffer, here and below.
  Buffer Row(const TensorRef& tensor);
  // One row: the two tensors' product, element by element.
  Buffer Product(const TensorRef& a, const TensorRef& b);
  Buffer Transposed(const TensorRef& tensor);
  // On the host.
  std::vector<float> Floats(const TensorRef& tensor);

 private:
  Buffer Upload(std::span<const float> floats, size_t rows);

  Store& store_;
  Backend& backend_;
};

}  // namespace sluice
