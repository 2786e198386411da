#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <utility>
#include <vector>

#include "model/checkpoint/checkpoint.h"

namespace sluice::test {

using Vector = std::vector<double>;

// A checkpoint's tensors, widened exactly to float64 on first use.
class ExactWeights {
 public:
  explicit ExactWeights(const Checkpoint& checkpoint) : checkpoint_(checkpoint) {}

  // Row-major. `scales` is given for MXFP4.
  const Vector& Values(const TensorRef& tensor, const TensorRef& scales = {});
  Vector MatMul(const TensorRef& matrix, const Vector& x, const TensorRef& scales = {});

 private:
  template <typename T>
  std::vector<T> Read(const TensorRef& tensor) const;
  Vector Decode(const TensorRef& tensor, const TensorRef& scales) const;

  const Checkpoint& checkpoint_;
  std::map<std::pair<uint32_t, uint64_t>, Vector> decoded_;  // By shard and offset.
};

}  // namespace sluice::test
