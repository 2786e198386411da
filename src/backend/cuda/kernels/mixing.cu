// The operations of backend/mixing.h, in the CPU's order.

#include "backend/cuda/kernels/arithmetic.cuh"
#include "backend/cuda/kernels/launch.cuh"

namespace sluice::cuda {
namespace {

constexpr uint32_t kSegment = DotProductsArgs::kSegment, kSegmentsAtOnce = 32;

// A block computes one output, and each half warp one of its segments at a time.
__global__ void DotProductsKernel(const __grid_constant__ DotProductsArgs args) {
  __shared__ float segments[kSegmentsAtOnce];
  const uint32_t row = blockIdx.x / args.out.cols, col = blockIdx.x % args.out.cols;
  const uint32_t size = args.x.cols, at_once = blockDim.x / kChains, own = threadIdx.x / kChains;
  const float *x = args.x.row(row), *vector = args.vectors.row(row * args.step + col);
  float sum = 0;
  for (uint32_t first = 0; first < size; first += at_once * kSegment) {
    const uint32_t at = min(first + own * kSegment, size);
    const float dot = Dot(x + at, vector + at, min(kSegment, size - at));
    if (Chain() == 0) segments[own] = dot;
    __syncthreads();
    for (uint32_t i = 0; i < at_once && first + i * kSegment < size; ++i) sum += segments[i];
    __syncthreads();
  }
  if (threadIdx.x == 0) args.out.row(row)[col] = sum;
}

// A block takes one row, with a thread for each cell of the matrix.
__global__ void StreamWeightsKernel(const __grid_constant__ StreamWeightsArgs args) {
  __shared__ float cells[StreamWeightsArgs::kMaxStreams * StreamWeightsArgs::kMaxStreams];
  const uint32_t n = args.streams, own = threadIdx.x, line = own / n, col = own % n;
  float* const logits = args.logits.row(blockIdx.x);
  const auto z = [&](uint32_t i) { return fmaf(logits[i], args.scale.data[i], args.bias.data[i]); };
  if (own < n) logits[own] = Logistic(z(own)) + args.epsilon;
  if (!args.writes()) return;
  if (own < n) logits[n + own] = Logistic(z(n + own)) * 2;

  float cell = z(2 * n + own);
  const auto share = [&] {
    __syncthreads();
    cells[own] = cell;
    __syncthreads();
  };
  const auto normalize = [&](uint32_t first, uint32_t step, float epsilon) {
    share();
    float sum = 0;
    for (uint32_t i = 0; i < n; ++i) sum += cells[first + i * step];
    cell /= sum + epsilon;
  };
  share();
  float highest = cell;
  for (uint32_t i = 0; i < n; ++i) highest = fmaxf(highest, cells[line * n + i]);
  cell = Exp(cell - highest);
  normalize(line * n, 1, 0);
  cell += args.epsilon;
  for (uint32_t turn = 0; turn < args.iterations; ++turn) {
    if (turn > 0) normalize(line * n, 1, args.epsilon);
    normalize(col, n, args.epsilon);
  }
  logits[2 * n + col * n + line] = cell;
}

}  // namespace

void MixStreams(const Queue& queue, const MixStreamsArgs& args) {
  args.CheckShapes();
  const uint32_t streams = args.streams_in(), width = args.width;
  Map(queue, args.out, [=] __device__(size_t row, uint32_t col) {
    const float* weights = args.weights.row(row) + col / width * streams;
    const float* x = args.x.row(row) + col % width;
    float sum = args.accumulate ? args.out.row(row)[col] : 0;
    for (uint32_t i = 0; i < streams; ++i) sum = fmaf(x[i * width], args.factor * weights[i], sum);
    args.out.row(row)[col] = sum;
  });
}

void DotProducts(const Queue& queue, const DotProductsArgs& args) {
  args.CheckShapes();
  const uint32_t at_once = std::min<size_t>(DivideUp(args.x.cols, kSegment), kSegmentsAtOnce);
  Launch(queue, DotProductsKernel, {args.out.rows * args.out.cols, at_once * kChains}, args);
}

void StreamWeights(const Queue& queue, const StreamWeightsArgs& args) {
  args.CheckShapes();
  const uint32_t cells = args.streams * args.streams;
  Launch(queue, StreamWeightsKernel, {args.logits.rows, cells}, args);
}

void Pool(const Queue& queue, const PoolArgs& args) {
  args.CheckShapes();
  Map(queue, args.out, [=] __device__(size_t group, size_t col) {
    const uint32_t first = args.FirstRow(group), places = args.bias.rows;
    const uint32_t end = args.OwnRow(group) + places;
    const auto score = [&](uint32_t row) {
      const size_t at = args.FirstCol(group, row) + col;
      return args.in.row(row)[args.bias.cols + at] + args.bias.row(row % places)[at];
    };
    float highest = score(first), total = 0, sum = 0;
    for (uint32_t row = first + 1; row < end; ++row) highest = fmaxf(highest, score(row));
    for (uint32_t row = first; row < end; ++row) {
      const float weight = Exp(score(row) - highest);
      total += weight;
      sum = fmaf(weight, args.in.row(row)[args.FirstCol(group, row) + col], sum);
    }
    args.out.row(group)[col] = sum / total;
  });
}

}  // namespace sluice::cuda
