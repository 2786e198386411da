// The short convolution and the recurrence of Kimi Delta Attention. A thread takes one channel
// through all rows in order, which gives the CPU's bits for prefill and decode alike.

#include "backend/cuda/kernels/arithmetic.cuh"
#include "backend/cuda/kernels/launch.cuh"

namespace sluice::cuda {
namespace {

constexpr uint32_t kChannelThreads = 128;

// One column of a tensor. It is held in registers if kHeight gives its height, and is used in place
// if kHeight is 0.
template <uint32_t kHeight>
class Column {
 public:
  __device__ Column(Tensor of, uint32_t col) : of_(of), col_(col) {
#pragma unroll
    for (uint32_t i = 0; i != kHeight; ++i) cells_[i] = of_.row(i)[col_];
  }
  __device__ void Store() const {
#pragma unroll
    for (uint32_t i = 0; i != kHeight; ++i) of_.row(i)[col_] = cells_[i];
  }

  // Calls fn(i, cell) from top to bottom.
  template <typename Fn>
  __device__ void ForEach(const Fn& fn) {
    if constexpr (kHeight == 0) {
      for (uint32_t i = 0; i < of_.rows; ++i) fn(i, of_.row(i)[col_]);
    } else {
#pragma unroll
      for (uint32_t i = 0; i < kHeight; ++i) fn(i, cells_[i]);
    }
  }

 private:
  Tensor of_;
  uint32_t col_;
  float cells_[kHeight == 0 ? 1 : kHeight];
};

template <uint32_t kPast>
__global__ void ConvolutionKernel(Tensor x, Tensor all_taps, Tensor all_history) {
  const uint32_t col = blockIdx.x * kChannelThreads + threadIdx.x;
  if (col >= x.cols) return;
  Column<kPast> history(all_history, col);
  const float* __restrict__ taps = all_taps.data + col;
  constexpr uint32_t kAtOnce = 16;
  for (size_t first = 0; first < x.rows; first += kAtOnce) {
    float inputs[kAtOnce];
#pragma unroll
    for (uint32_t i = 0; i < kAtOnce; ++i)
      inputs[i] = first + i < x.rows ? x.row(first + i)[col] : 0;
#pragma unroll
    for (uint32_t i = 0; i < kAtOnce; ++i) {
      if (first + i >= x.rows) break;
      float sum = 0;
      float* older = nullptr;
      history.ForEach([&](uint32_t tap, float& input) {
        sum = fmaf(__ldg(taps + tap * all_taps.stride), input, sum);
        if (tap > 0) *older = input;
        older = &input;
      });
      sum = fmaf(__ldg(taps + all_history.rows * all_taps.stride), inputs[i], sum);
      if (kPast > 0 || all_history.rows > 0) *older = inputs[i];
      x.row(first + i)[col] = sum * Logistic(sum);
    }
  }
  history.Store();
}

struct DeltaJob {
  Tensor q, k, v, decay, beta, state, out;
  const float* decay_bias;
  const float* log_rate;
  bool bounded;
  float lowest_decay;
  uint32_t positions_at_once;
};

// One head's inputs at one position, in shared memory.
struct DeltaInputs {
  static constexpr size_t Floats(size_t size) { return 4 * size + 4; }

  __device__ DeltaInputs(float* memory, uint32_t position, uint32_t size)
      : q(memory + position * Floats(size)),
        k(q + size),
        v(k + size),
        decay(v + size),
        beta(decay + size) {}

  float *q, *k, *v, *decay, *beta;
};

__device__ void PrepareDeltaInputs(const DeltaJob& job, size_t first, uint32_t count, uint32_t size,
                                   float* memory) {
  const uint32_t head = blockIdx.x;
  const float rate = Exp(job.log_rate[head]);
  for (uint32_t i = threadIdx.x; i < size; i += kChannelThreads) {
    const uint32_t col = head * size + i;
#pragma unroll 4
    for (uint32_t position = 0; position < count; ++position) {
      const DeltaInputs to(memory, position, size);
      const size_t row = first + position;
      to.q[i] = __ldg(job.q.row(row) + col);
      to.k[i] = __ldg(job.k.row(row) + col);
      to.v[i] = __ldg(job.v.row(row) + col);
      const float z = __ldg(job.decay.row(row) + col) + __ldg(job.decay_bias + col);
      to.decay[i] = Exp(job.bounded ? job.lowest_decay * Logistic(rate * z) : -rate * Softplus(z));
    }
  }
  if (threadIdx.x < count) {
    *DeltaInputs(memory, threadIdx.x, size).beta =
        Logistic(job.beta.row(first + threadIdx.x)[head]);
  }
  __syncthreads();
  for (uint32_t i = threadIdx.x / kChains; i < 2 * count; i += kChannelThreads / kChains) {
    const DeltaInputs in(memory, i / 2, size);
    float* x = i % 2 == 0 ? in.q : in.k;
    const float extra_factor = i % 2 == 0 ? 1 / sqrtf(static_cast<float>(size)) : 1;
    const float factor = extra_factor / sqrtf(Dot(x, x, size) + 1e-6f);
    for (uint32_t col = Chain(); col < size; col += kChains) x[col] *= factor;
  }
  __syncthreads();
}

// Block x is the head, and block y a strip of its value channels. Each thread has one column of the
// state, and sums over its key channels in ascending order.
template <uint32_t kSize>
__global__ void __launch_bounds__(kChannelThreads)
    DeltaKernel(const __grid_constant__ DeltaJob job) {
  extern __shared__ float4 aligned_memory[];
  float* memory = reinterpret_cast<float*>(aligned_memory);
  const uint32_t size = kSize != 0 ? kSize : job.state.cols;
  const uint32_t col = blockIdx.y * kChannelThreads + threadIdx.x;
  Column<kSize> state({job.state.row(blockIdx.x * size), size, size, job.state.stride}, col);
  for (size_t first = 0; first < job.out.rows; first += job.positions_at_once) {
    const uint32_t count = min(size_t{job.positions_at_once}, job.out.rows - first);
    PrepareDeltaInputs(job, first, count, size, memory);
    for (uint32_t position = 0; position < count && col < size; ++position) {
      const DeltaInputs in(memory, position, size);
      float predicted = 0, output = 0;
      state.ForEach([&](uint32_t i, float& cell) {
        cell *= in.decay[i];
        predicted = fmaf(cell, in.k[i], predicted);
      });
      const float correction = *in.beta * (in.v[col] - predicted);
      asm volatile("" ::: "memory");  // Keeping k as well would take too many registers.
      state.ForEach([&](uint32_t i, float& cell) {
        cell = fmaf(in.k[i], correction, cell);
        output = fmaf(cell, in.q[i], output);
      });
      job.out.row(first + position)[blockIdx.x * size + col] = output;
    }
    __syncthreads();
  }
  state.Store();
}

}  // namespace

void ShortConvolution(const Queue& queue, Tensor x, Tensor taps, Tensor history) {
  SLUICE_CHECK(history.rows + 1 == taps.rows && taps.cols == x.cols);
  Launch(queue, history.rows == 3 ? ConvolutionKernel<3> : ConvolutionKernel<0>,
         {DivideUp(x.cols, kChannelThreads), kChannelThreads}, x, taps, history);
}

void DeltaRule(const Queue& queue, const DeltaRuleArgs& args) {
  args.CheckShapes();
  const size_t size = args.state.cols;
  const size_t position_bytes = DeltaInputs::Floats(size) * sizeof(float);
  const uint32_t positions = std::min<size_t>(16, 48 * 1024 / position_bytes);
  if (positions == 0) RefuseSize("attention heads");
  const DeltaJob job = {args.q,
                        args.k,
                        args.v,
                        args.decay,
                        args.beta,
                        args.state,
                        args.out,
                        args.decay_bias.data,
                        args.log_rate.data,
                        args.lowest_decay.has_value(),
                        args.lowest_decay.value_or(0),
                        positions};
  const dim3 blocks(args.beta.cols, DivideUp(size, kChannelThreads));
  Launch(queue, size == kChannelThreads ? DeltaKernel<kChannelThreads> : DeltaKernel<0>,
         {blocks, kChannelThreads, positions * position_bytes}, job);
}

}  // namespace sluice::cuda
