#include "model/oracle/exact_weights.h"

#include <array>
#include <bit>
#include <cmath>
#include <numeric>
#include <span>

#include "base/error.h"

namespace sluice::test {

template <typename T>
std::vector<T> ExactWeights::Read(const TensorRef& tensor) const {
  SLUICE_CHECK(tensor && tensor.element_bytes() == sizeof(T));
  std::vector<T> stored(tensor.elements());
  checkpoint_.shards[tensor.shard]->Read(tensor.offset, std::as_writable_bytes(std::span(stored)));
  return stored;
}

Vector ExactWeights::Decode(const TensorRef& tensor, const TensorRef& scales) const {
  Vector values;
  if (tensor.dtype == DType::kF32) {
    for (const float value : Read<float>(tensor)) values.push_back(value);
  } else if (tensor.dtype == DType::kBf16) {
    for (const uint32_t bits : Read<uint16_t>(tensor)) {
      values.push_back(std::bit_cast<float>(bits << 16));
    }
  } else {
    constexpr std::array<double, 8> kMagnitudes = {0, 0.5, 1, 1.5, 2, 3, 4, 6};
    const std::vector<uint8_t> exponents = Read<uint8_t>(scales);
    for (const uint8_t pair : Read<uint8_t>(tensor)) {
      for (const int code : {pair & 15, pair >> 4}) {
        const double value = std::ldexp(kMagnitudes[code % 8], exponents[values.size() / 32] - 127);
        values.push_back(code < 8 ? value : -value);
      }
    }
  }
  return values;
}

const Vector& ExactWeights::Values(const TensorRef& tensor, const TensorRef& scales) {
  SLUICE_CHECK(tensor);
  Vector& values = decoded_[{tensor.shard, tensor.offset}];
  if (values.empty()) values = Decode(tensor, scales);
  return values;
}

Vector ExactWeights::MatMul(const TensorRef& matrix, const Vector& x, const TensorRef& scales) {
  const Vector& values = Values(matrix, scales);
  SLUICE_CHECK(values.size() == matrix.rows * x.size());
  Vector y(matrix.rows);
  for (size_t row = 0; row < y.size(); ++row) {
    y[row] = std::inner_product(x.begin(), x.end(), values.data() + row * x.size(), 0.0);
  }
  return y;
}

}  // namespace sluice::test
