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
// Does the same for a tensor of integers.
using IntegerReader = std::function<std::vector<int64_t>(const TensorRef&)>;

class VectorLoader {
 public:
  VectorLoader(FloatReader read, Backend& backend, IntegerReader read_integers = nullptr)
      : read_(std::move(read)), read_integers_(std::move(read_integers)), backend_(backend) {}

  // Returns `tensor` as one row. In all these functions an empty tensor gives an empty result.
  Buffer Row(const TensorRef& tensor);
  // Returns `tensor` as `rows` rows of gains, each of which is (offset + its element) * factor.
  Buffer Gains(const TensorRef& tensor, float offset, size_t rows = 1, float factor = 1);
  // Returns one row that has `value` in each of `count` columns.
  Buffer Constant(size_t count, float value);
  // Returns one row with the element-wise product of `a` and `b`.
  Buffer Hadamard(const TensorRef& a, const TensorRef& b);
  Buffer Transposed(const TensorRef& tensor);
  // These two return the elements in the host's memory.
  std::vector<float> Floats(const TensorRef& tensor);
  std::vector<int64_t> Integers(const TensorRef& tensor);
  Buffer Upload(std::span<const float> floats, size_t rows);

 private:
  FloatReader read_;
  IntegerReader read_integers_;
  Backend& backend_;
};

}  // namespace sluice
