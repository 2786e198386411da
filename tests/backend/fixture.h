#pragma once

#include <bit>
#include <cmath>
#include <functional>
#include <random>
#include <vector>

#include <gtest/gtest.h>

#include "backend/cuda/cuda_backend.h"
#include "backend/offload/upload_layout.h"

namespace sluice::test {

// Numbers on the host, for plain references to read.
struct Table {
  size_t rows = 0;
  size_t cols = 0;
  std::vector<float> values;

  double operator()(size_t row, size_t col) const { return values[row * cols + col]; }
  // CPUs and GPUs differ in which NaN they make.
  std::vector<uint32_t> Bits() const {
    std::vector<uint32_t> bits;
    bits.reserve(values.size());
    for (const float value : values)
      bits.push_back(std::isnan(value) ? UINT32_MAX : std::bit_cast<uint32_t>(value));
    return bits;
  }
};

// Moves tables in and out of one back end.
class Machine {
 public:
  explicit Machine(std::unique_ptr<Backend> ops) : ops_(std::move(ops)) {}

  Backend* operator->() { return ops_.get(); }

  Tensor Empty(size_t rows, size_t cols) {
    return buffers_.emplace_back(ops_->Allocate(rows, cols));
  }
  Tensor Put(const Table& table) {
    const Tensor tensor = Empty(table.rows, table.cols);
    ops_->Upload(table.values, tensor);
    return tensor;
  }
  // Where the back end's own kernels multiply it.
  Matrix Put(const Matrix& matrix) {
    if (ops_->info().memory != MemoryKind::kDiscrete) return matrix;
    Device* device = &Device::Of(ops_->memory());
    const size_t bytes = UploadLayout::Bytes(matrix);
    UploadLayout layout({weights_.emplace_back(device->Allocate(bytes)).get(), bytes});
    const Matrix copy = layout.Add(matrix);
    device->Send(layout.uploads(), nullptr)->Wait();
    return copy;
  }
  Table Get(const Tensor& tensor) {
    Table table = {tensor.rows, tensor.cols, std::vector<float>(tensor.rows * tensor.cols)};
    ops_->Download(tensor, table.values);
    return table;
  }

 private:
  std::unique_ptr<Backend> ops_;
  std::vector<Buffer> buffers_;
  std::vector<Device::Memory> weights_;
};

// Runs `work` on every instruction set, several thread counts and the GPU if there is one, and
// insists on the same bits.
inline Table OnEveryBackend(const std::function<Tensor(Machine&)>& work) {
  std::optional<Table> first;
  const auto run = [&](std::unique_ptr<Backend> backend) {
    Machine device(std::move(backend));
    const Table result = device.Get(work(device));
    if (!first) first = result;
    EXPECT_TRUE(result.Bits() == first->Bits()) << device->info().description;
  };
  for (const Isa isa : SupportedIsas()) {
    for (const size_t threads : {1, 2, 5}) run(MakeCpuBackend({threads, isa}));
  }
  if (HasCudaCard()) run(MakeCudaBackend({}));
  return first.value();
}

inline Table RandomTable(std::mt19937& random, size_t rows, size_t cols, float deviation = 1) {
  Table table = {rows, cols, std::vector<float>(rows * cols)};
  std::normal_distribution<float> normal(0, deviation);
  for (float& value : table.values) value = normal(random);
  return table;
}

// Within `tolerance` times (`floor` + the expected magnitude).
inline void ExpectClose(const Table& actual, const std::function<double(size_t, size_t)>& expected,
                        double tolerance, double floor = 1) {
  for (size_t row = 0; row < actual.rows; ++row) {
    for (size_t col = 0; col < actual.cols; ++col) {
      const double value = expected(row, col);
      ASSERT_NEAR(actual(row, col), value, tolerance * (floor + std::abs(value)))
          << "at " << row << ", " << col;
    }
  }
}

}  // namespace sluice::test
