#include "backend/check/kernel_check.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <deque>
#include <vector>

#include <fmt/format.h>

#include "backend/check/placed_matrix.h"
#include "backend/cpu/cpu_backend.h"

namespace sluice {
namespace {

// Makes the inputs of one check, which are the same on every back end.
class Inputs {
 public:
  explicit Inputs(Backend& backend) : ops(backend) {}

  Tensor Put(const std::vector<float>& floats, size_t rows) {
    const Tensor tensor = Zeros(rows, floats.size() / rows);
    ops.Upload(floats, tensor);
    return tensor;
  }
  Tensor Zeros(size_t rows, size_t cols) { return buffers_.emplace_back(ops.Allocate(rows, cols)); }
  Tensor Random(size_t rows, size_t cols, float scale = 1) {
    std::vector<float> floats = RandomFloats(rows * cols, ++seed_);
    for (float& each : floats) each *= scale;
    return Put(floats, rows);
  }
  Matrix Weights(WeightFormat format, size_t rows, size_t cols) {
    return *matrices_.emplace_back(ops, *RandomMatrix(format, rows, cols, ++seed_, true));
  }
  // Marks `result` as one to compare.
  void Check(const Tensor& result) { results_.push_back(result); }

  std::vector<float> Results() {
    std::vector<float> all;
    for (const Tensor& each : results_) {
      all.resize(all.size() + each.rows * each.cols);
      ops.Download(each, std::span(all).last(each.rows * each.cols));
    }
    return all;
  }

  Backend& ops;

 private:
  uint64_t seed_ = 0;
  std::deque<Buffer> buffers_;
  std::deque<PlacedMatrix> matrices_;
  std::vector<Tensor> results_;
};

template <WeightFormat kFormat>
void FixedOrderMatMuls(Inputs& in) {
  for (const size_t cols : {96, 1024}) {
    const Matrix gate = in.Weights(kFormat, 19, cols), up = in.Weights(kFormat, 19, cols);
    for (const size_t rows : {1, 3, 9}) {
      const Tensor x = in.Random(rows, cols), a = in.Zeros(rows, 19), b = in.Zeros(rows, 19);
      const Tensor sum = in.Random(rows, 19);
      in.ops.MatMul({{gate, x, a}, {up, x, b}});
      in.ops.Glu(a, b, {4, 25});
      in.ops.MatMul({{up, x, b}});
      in.ops.Add(b, sum, 0.3f);
      in.ops.MatMul({{gate, x, b}});
      in.ops.Sigmoid(b);
      for (const Tensor& each : {a, b, sum}) in.Check(each);
    }
  }
}

// The CPU has no such order. So there the weights are decoded by multiplying the identity, and each
// output is summed by ScatterAddRows, which is one chain in ascending order.
void OneChainMatMul(Inputs& in, const MatMulArgs& matmul) {
  if (in.ops.info().prompt_precision == Precision::kReordered) return in.ops.MatMul({matmul});
  const size_t cols = matmul.in.cols;
  std::vector<float> identity(cols * cols), x(cols);
  for (size_t i = 0; i < cols; ++i) identity[i * cols + i] = 1;
  const Tensor decoded = in.Zeros(cols, matmul.out.cols);
  in.ops.MatMul({{matmul.weights, in.Put(identity, cols), decoded}});
  for (uint32_t row = 0; row < matmul.in.rows; ++row) {
    in.ops.Download(matmul.in.Rows(row, 1), x);
    in.ops.ScatterAddRows(decoded, std::vector(cols, row), x, matmul.out);
  }
}

void TiledMatMuls(Inputs& in) {
  const std::pair<WeightFormat, size_t> cases[] = {{WeightFormat::kPacked, 70},
                                                   {WeightFormat::kMxfp4, 60},
                                                   {WeightFormat::kInt8, 30},
                                                   {WeightFormat::kFp8, 20},
                                                   {WeightFormat::kBf16, 5}};
  for (const auto& [format, rows] : cases) {
    const Tensor out = in.Zeros(rows, 131);
    OneChainMatMul(in,
                   {in.Weights(format, 131, 64), in.Random(rows, 64), out, Precision::kReordered});
    in.Check(out);
  }
  const MatMulArgs transposed = {in.Weights(WeightFormat::kPacked, 21, 75), in.Random(3, 21),
                                 in.Zeros(3, 75)};
  in.ops.MatMulTransposed({&transposed, 1});
  in.Check(transposed.out);
}

void Norms(Inputs& in) {
  for (const size_t cols : {43, 4400}) {
    const std::vector sources = {in.Random(2, cols), in.Random(2, cols, 9), in.Random(2, cols)};
    const Tensor mixed = in.Zeros(2, cols), gain = in.Random(1, cols), gate = in.Random(2, cols);
    in.ops.MixResiduals(sources, in.Random(1, cols, 0.05f), 1e-5f, mixed);
    in.ops.RmsNorm(mixed, gain, 1e-6f, mixed);
    in.ops.RmsNorm(sources[0], in.Random(2, cols), 1e-5f, sources[0]);
    in.ops.SigmoidGate(gate, sources[0]);
    in.Check(mixed);
    in.Check(sources[0]);
  }
}

void Activations(Inputs& in) {
  const auto input = [&] {
    const Tensor x = in.Random(3, 700, 6);
    in.Check(x);
    return x;
  };
  const Tensor other = in.Random(3, 700, 20);
  in.ops.Sigmoid(input());
  in.ops.SigmoidGate(other, input());
  in.ops.SqrtSoftplus(input());
  in.ops.Gelu(input(), GeluForm::kErf);
  in.ops.Gelu(input(), GeluForm::kTanh);
  in.ops.Glu(input(), other, {4, 25});
  in.ops.Glu(input(), other, {});
  in.ops.Glu(input(), other, {.clamp = 7});
  in.ops.Add(other, input(), 0.3f);
}

void RotaryPositions(Inputs& in) {
  for (const Pairing pairing : {Pairing::kHalves, Pairing::kNeighbours}) {
    const Tensor x = in.Random(3, 80);
    in.ops.Rope(x, 2, in.Random(3, 32), {pairing, 5});
    in.Check(x);
  }
}

void Copies(Inputs& in) {
  const Tensor x = in.Random(3, 500), gathered = in.Zeros(4, 500), sum = in.Random(3, 500);
  in.ops.GatherRows(x, std::vector<uint32_t>{2, 0, 1, 2}, gathered);
  in.ops.ScatterAddRows(gathered, std::vector<uint32_t>{1, 0, 1, 1},
                        std::vector{0.3f, 7.0f, -2.0f, 1.0f}, sum);
  in.ops.Copy(x.Cols(3, 77), sum.Cols(100, 77));
  in.ops.Zero(sum.Cols(7, 9));
  in.ops.GatherColumns(x, in.Put({499, -1, 0, 0}, 1), sum.Cols(20, 4));
  in.Check(sum);
}

void Mixing(Inputs& in) {
  const Tensor x = in.Random(2, 3 * 3000), weights = in.Zeros(2, 15), out = in.Random(2, x.cols);
  in.ops.DotProducts({x, in.Random(15, x.cols, 0.02f), weights});
  in.ops.StreamWeights({weights, in.Random(1, 15), in.Random(1, 15), 3, 4, 1e-6f});
  in.ops.MixStreams({x, weights.Cols(6, 9), out, 3000, 2, /*accumulate=*/true});
  const Tensor pooled = in.Zeros(3, 50);
  in.ops.Pool({in.Random(12, 200), in.Random(4, 100), pooled});
  for (const Tensor& each : {weights, out, pooled}) in.Check(each);
}

void DeltaAttention(Inputs& in) {
  constexpr size_t kRows = 6, kHeads = 2;
  for (const size_t size : {22, 128}) {
    const auto rows = [&] { return in.Random(kRows, kHeads * size); };
    const DeltaRuleArgs args = {rows(),
                                rows(),
                                rows(),
                                rows(),
                                in.Random(kRows, kHeads),
                                in.Random(1, kHeads * size),
                                in.Random(1, kHeads),
                                size == 128 ? std::optional(-5.0f) : std::nullopt,
                                in.Random(kHeads * size, size),
                                rows()};
    const Tensor history = in.Random(3, kHeads * size);
    in.ops.ShortConvolution(args.q, in.Random(4, kHeads * size), history);
    in.ops.DeltaRule(args);
    for (const Tensor& each : {history, args.state, args.out}) in.Check(each);
  }
}

void SoftmaxAttention(Inputs& in) {
  constexpr size_t kRows = 7, kHeads = 6, kRank = 20;
  const Tensor cache = in.Random(2 * kKvBlockPositions, 4 * kRank);
  const std::vector blocks = {cache.Rows(0, kKvBlockPositions),
                              cache.Rows(kKvBlockPositions, kKvBlockPositions)};
  for (const size_t groups : {1, 2}) {
    const Tensor out = in.Zeros(kRows, kHeads * kRank);
    const Tensor absorbed = groups == 1 ? in.Random(kRows, out.cols) : Tensor{.rows = kRows};
    in.ops.Attention({kHeads, absorbed, in.Random(kRows, 3 * out.cols), blocks, 125, 0.5f, out,
                      Precision::kFloat32, groups});
    in.Check(out);
  }
  const Tensor query = in.Random(kRows, 2 * kRank);
  in.ops.FullAttention({2, query, cache, 150, 0.5f, query, in.Zeros(2, kRows * query.cols)});
  in.Check(query);
}

// The indexer's inputs are small integers, so that no rounding can change its choice.
void IndexedAttention(Inputs& in) {
  constexpr size_t kRows = 3, kHeads = 2, kWidth = 20, kFirst = 200;
  const auto integers = [&](size_t rows, size_t cols) {
    std::vector<float> floats = RandomFloats(rows * cols, rows);
    for (float& each : floats) each = std::round(3 * each);
    return in.Put(floats, rows);
  };
  const Tensor cache = integers(kKvBlockPositions, kWidth), chosen = in.Zeros(kRows, 30);
  const std::vector blocks = {cache.Rows(0, 64), cache.Rows(64, 64)};
  in.ops.ChooseKeys(
      {integers(kRows, kHeads * kWidth), integers(kRows, kHeads), blocks, 2, kFirst, chosen});
  const Tensor query = in.Random(kRows, kHeads * kWidth), out = in.Zeros(kRows, query.cols);
  const SparseAttention sparse = {.window = in.Random(kRows + 109, kWidth),
                                  .window_start = kFirst - 109,
                                  .window_size = 110,
                                  .period = 2,
                                  .chosen = chosen,
                                  .chosen_start = kFirst,
                                  .sinks = in.Random(1, kHeads)};
  in.ops.Attention(
      {kHeads, query, query, blocks, kFirst, 0.2f, out, Precision::kFloat32, 1, sparse});
  in.Check(chosen);
  in.Check(out);
}

// Operands and results are subnormal in turn, and the last sum is not a number.
void UnusualNumbers(Inputs& in) {
  const Tensor small = in.Put({1e-40f, -1e-39f, 3e-38f, 0}, 1), sum = in.Zeros(2, 4);
  in.ops.Add(small, sum.Rows(0, 1), 1e30f);
  in.ops.Add(small, sum.Rows(1, 1), 1e-3f);
  const Tensor extreme = in.Put({1e30f, -1e30f, INFINITY, NAN}, 1);
  in.ops.Sigmoid(extreme);
  in.Check(sum);
  in.Check(extreme);
}

struct KernelCase {
  const char* name;
  void (*run)(Inputs&);
};

constexpr KernelCase kKernelCases[] = {{"copies and weighted sums", Copies},
                                       {"activations", Activations},
                                       {"subnormal and infinite numbers", UnusualNumbers},
                                       {"norms", Norms},
                                       {"rotary positions", RotaryPositions},
                                       {"BF16 matmuls", FixedOrderMatMuls<WeightFormat::kBf16>},
                                       {"packed matmuls", FixedOrderMatMuls<WeightFormat::kPacked>},
                                       {"int8 matmuls", FixedOrderMatMuls<WeightFormat::kInt8>},
                                       {"MXFP4 matmuls", FixedOrderMatMuls<WeightFormat::kMxfp4>},
                                       {"FP8 matmuls", FixedOrderMatMuls<WeightFormat::kFp8>},
                                       {"tiled matmuls", TiledMatMuls},
                                       {"the delta rule", DeltaAttention},
                                       {"attention", SoftmaxAttention},
                                       {"sparse attention", IndexedAttention},
                                       {"the mixing of streams", Mixing}};

std::vector<float> ResultsOn(Backend& backend, const KernelCase& each) {
  Inputs inputs(backend);
  each.run(inputs);
  return inputs.Results();
}

}  // namespace

KernelFaults CheckKernels(Backend& gpu) {
  // Unfused multiply-adds stay a hundred times closer than this.
  constexpr float kTolerance = 5e-4f;
  const std::unique_ptr<Backend> cpu = MakeCpuBackend({});
  KernelFaults faults;
  for (const KernelCase& each : kKernelCases) {
    const std::vector<float> expected = ResultsOn(*cpu, each), actual = ResultsOn(gpu, each);
    for (size_t i = 0; i < expected.size(); ++i) {
      const float ours = expected[i], theirs = actual[i];
      if (std::bit_cast<uint32_t>(ours) == std::bit_cast<uint32_t>(theirs)) continue;
      if (std::isnan(ours) && std::isnan(theirs)) continue;
      const bool close = std::abs(theirs - ours) <= kTolerance * (1 + std::abs(ours));
      std::string& fault = close ? faults.inexact : faults.wrong;
      if (fault.empty())
        fault = fmt::format("in {} it gives {} where the CPU gives {}", each.name, theirs, ours);
      if (!close) return faults;
    }
  }
  return faults;
}

}  // namespace sluice
