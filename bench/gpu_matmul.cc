// The GPU's matmuls at K3's shapes: one row against the memory's bandwidth, and many against
// cuBLAS.

#include <algorithm>
#include <array>
#include <bit>
#include <functional>
#include <random>
#include <vector>

#include <cublas_v2.h>
#include <cuda_runtime_api.h>

#include "backend/cpu/matrix_packer.h"
#include "backend/cuda/cuda_backend.h"
#include "backend/offload/upload_layout.h"
#include "base/error.h"
#include "base/stopwatch.h"
#include "tools/bench/device_limits.h"

namespace sluice {
namespace {

constexpr size_t kManyRows = 4096;
// Copies of the weights take turns, so that none is still in the card's cache.
constexpr size_t kRotatedBytes = 600'000'000;

struct Case {
  const char* name;
  WeightFormat format;
  size_t rows, cols;
  size_t together;  // In one call, with one row.
};

constexpr Case kCases[] = {
    {"KDA q, k, v, gate", WeightFormat::kPacked, 12288, 7168, 4},
    {"attention out", WeightFormat::kPacked, 7168, 12288, 1},
    {"gate, up, latent", WeightFormat::kPacked, 2 * 6144 + 3584, 7168, 1},
    {"shared down", WeightFormat::kPacked, 7168, 6144, 1},
    {"latent up", WeightFormat::kPacked, 7168, 3584, 1},
    {"plain BF16", WeightFormat::kBf16, 12288, 7168, 4},
    {"experts' gate, up", WeightFormat::kMxfp4, 3072, 3584, 32},
    {"experts' down", WeightFormat::kMxfp4, 3584, 3072, 16},
};

class Bench {
 public:
  Bench() : ops_(MakeCudaBackend({})), limits_(MeasureDevice(*ops_)) {
    if (cublasCreate(&cublas_) != CUBLAS_STATUS_SUCCESS)
      Fail(ErrorKind::kDevice, "cuBLAS does not start.");
    std::mt19937 random(1);
    std::normal_distribution<float> normal(0, 0.02f);
    for (float& value : noise_) value = normal(random);
    fmt::print("{}: a copy moves {:.0f} GB/s\n", ops_->info().description,
               limits_.memory_bytes_per_second / 1e9);
  }
  ~Bench() { cublasDestroy(cublas_); }
  Bench(const Bench&) = delete;
  Bench& operator=(const Bench&) = delete;

  void Run(const Case& c) {
    const std::vector<std::byte> bf16 = Bf16(c.rows * c.cols);
    std::vector<std::byte> bytes = bf16;
    const std::vector scales(c.rows * c.cols / kMxfp4GroupColumns, std::byte{120});
    const packed::Parts parts = packed::Parts::For(c.rows * c.cols);
    if (c.format == WeightFormat::kPacked) {
      bytes.resize(parts.max_bytes());
      MatrixPacker(c.rows * c.cols, bytes.data()).Append(bf16, pool_);
    }
    const Matrix host = {c.format, bytes.data(), scales.data(), c.rows, c.cols, parts.tiles};
    const size_t call_bytes = c.together * UploadLayout::Bytes(host);
    std::vector<Matrix> copies;
    while (copies.size() < c.together * (kRotatedBytes / call_bytes + 1))
      copies.push_back(Put(host));

    const Buffer in = ops_->Allocate(kManyRows, c.cols), out = ops_->Allocate(kManyRows, c.rows);
    for (size_t row = 0; row < kManyRows; ++row)
      ops_->Upload({&noise_[row * 97], c.cols}, in.Rows(row, 1));
    size_t turn = 0;
    const auto few = [&](size_t rows) {
      return Seconds(200, [&] {
        std::vector<MatMulArgs> matmuls;
        matmuls.reserve(c.together);
        for (size_t i = 0; i < c.together; ++i) {
          matmuls.push_back(
              {copies[turn++ % copies.size()], in.Rows(0, rows), out.Rows(i * rows, rows)});
        }
        ops_->MatMul(matmuls);
      });
    };
    const double one = few(1), eight = few(8);
    const double many = Seconds(10, [&] {
      ops_->MatMul({{copies[turn++ % copies.size()], in, out, Precision::kBf16}});
    });
    const double yardstick = CublasSeconds(c, bf16, out);
    const double rate = static_cast<double>(call_bytes) / one;
    const double teraflops = 2e-12 * static_cast<double>(kManyRows * c.rows * c.cols);
    fmt::print(
        "{:<18} 1 row: {:4.0f} GB/s, {:3.0f}%; 8 rows take {:.1f} times as long; {} rows: {:3.0f} "
        "TFLOP/s, {:3.0f}% of cuBLAS's {:3.0f}\n",
        c.name, rate / 1e9, 100 * rate / limits_.memory_bytes_per_second, eight / one, kManyRows,
        teraflops / many, 100 * yardstick / many, teraflops / yardstick);
    memory_.clear();
  }

 private:
  std::vector<std::byte> Bf16(size_t count) const {
    std::vector<std::byte> bytes(2 * count);
    for (size_t i = 0; i < bytes.size(); ++i) {
      bytes[i] =
          std::byte(std::bit_cast<uint32_t>(noise_[i / 2 % noise_.size()]) >> (16 + i % 2 * 8));
    }
    return bytes;
  }

  Matrix Put(const Matrix& matrix) {
    const size_t bytes = UploadLayout::Bytes(matrix);
    UploadLayout layout(
        {memory_.emplace_back(Device::Of(ops_->memory()).Allocate(bytes)).get(), bytes});
    const Matrix copy = layout.Add(matrix);
    Device::Of(ops_->memory()).Send(layout.uploads(), nullptr)->Wait();
    return copy;
  }

  // With everything in BF16 already, the outputs too.
  double CublasSeconds(const Case& c, const std::vector<std::byte>& bf16, const Tensor& out) {
    const Matrix weights = Put({.data = bf16.data(), .rows = c.rows, .cols = c.cols});
    const Matrix in =
        Put({.data = Bf16(kManyRows * c.cols).data(), .rows = kManyRows, .cols = c.cols});
    const int rows = static_cast<int>(c.rows), cols = static_cast<int>(c.cols);
    const float one = 1, zero = 0;
    return Seconds(10, [&] {
      const cublasStatus_t status =
          cublasGemmEx(cublas_, CUBLAS_OP_T, CUBLAS_OP_N, rows, kManyRows, cols, &one, weights.data,
                       CUDA_R_16BF, cols, in.data, CUDA_R_16BF, cols, &zero, out.data, CUDA_R_16BF,
                       rows, CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT);
      if (status != CUBLAS_STATUS_SUCCESS) Fail(ErrorKind::kDevice, "cuBLAS failed.");
    });
  }

  // The median of five rounds.
  static double Seconds(size_t repeats, const std::function<void()>& work) {
    std::array<double, 5> seconds{};
    for (double& each : seconds) {
      cudaDeviceSynchronize();
      const Stopwatch watch;
      for (size_t i = 0; i < repeats; ++i) work();
      cudaDeviceSynchronize();
      each = watch.seconds() / static_cast<double>(repeats);
    }
    std::ranges::sort(seconds);
    return seconds[2];
  }

  std::unique_ptr<Backend> ops_;
  DeviceLimits limits_;
  cublasHandle_t cublas_ = nullptr;
  ThreadPool pool_{4};
  std::vector<float> noise_ = std::vector<float>(1 << 20);
  std::vector<Device::Memory> memory_;
};

}  // namespace
}  // namespace sluice

int main() try {
  sluice::Bench bench;
  for (const sluice::Case& each : sluice::kCases) bench.Run(each);
  return 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "gpu_matmul: %s\n", error.what());
  return 1;
}
