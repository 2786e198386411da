#include "model/vectors.h"

namespace sluice {

std::vector<float> VectorLoader::Floats(const TensorRef& tensor) {
  return tensor ? read_({&tensor, 1}) : std::vector<float>();
}

Buffer VectorLoader::Row(const TensorRef& tensor) { return Upload(Floats(tensor), 1); }

std::vector<int64_t> VectorLoader::Integers(const TensorRef& tensor) {
  return tensor ? read_integers_(tensor) : std::vector<int64_t>();
}

Buffer VectorLoader::Gains(const TensorRef& tensor, float offset, size_t rows, float factor) {
  std::vector<float> gains = Floats(tensor);
  for (float& gain : gains) gain = (offset + gain) * factor;
  return Upload(gains, rows);
}

Buffer VectorLoader::Constant(size_t count, float value) {
  return Upload(std::vector(count, value), 1);
}

Buffer VectorLoader::Hadamard(const TensorRef& a, const TensorRef& b) {
  std::vector<float> product = Floats(a);
  const std::vector<float> factors = Floats(b);
  for (size_t i = 0; i < product.size(); ++i) product[i] *= factors[i];
  return Upload(product, 1);
}

Buffer VectorLoader::Transposed(const TensorRef& tensor) {
  const std::vector<float> floats = Floats(tensor);
  std::vector<float> transposed(floats.size());
  for (size_t i = 0; i < floats.size(); ++i) {
    transposed[i % tensor.cols * tensor.rows + i / tensor.cols] = floats[i];
  }
  return Upload(transposed, tensor.cols);
}

Buffer VectorLoader::Upload(std::span<const float> floats, size_t rows) {
  if (floats.empty()) return {};
  Buffer buffer = backend_.Allocate(rows, floats.size() / rows);
  backend_.Upload(floats, buffer);
  return buffer;
}

}  // namespace sluice
