#include "backend/cuda/kernels/chains.cuh"
#include "backend/cuda/kernels/weights.cuh"

namespace sluice::cuda {
namespace {

// Small blocks, so that the last ones of a launch leave little of the card idle.
constexpr uint32_t kThreads = 128;
constexpr uint32_t kBlockCols = 2 * kChains;

// What a thread works on: one of `lines` (rows or columns of the weights), for kInputs rows.
// Threads past the end repeat the last, so that warps stay whole, and store nothing.
template <uint32_t kInputs, uint32_t kLineThreads>
class Task {
 public:
  static size_t Blocks(size_t lines, size_t inputs) {
    return DivideUp(lines * kLineThreads, kThreads) * DivideUp(inputs, kInputs);
  }

  template <typename Job>
  __device__ Task(const Job& job, uint32_t block, uint32_t lines) {
    const uint32_t groups = DivideUp(job.inputs, kInputs), first = block % groups * kInputs;
    const uint32_t own = (block / groups * kThreads + threadIdx.x) / kLineThreads;
    line = min(own, lines - 1);
    stored_ = own == line && threadIdx.x % kLineThreads == 0 ? job.inputs - first : 0;
    out_ = job.out + size_t{first} * job.out_stride;
    out_stride_ = job.out_stride;
#pragma unroll
    for (uint32_t i = 0; i < kInputs; ++i) {
      in[i] = job.in + size_t{min(first + i, job.inputs - 1)} * job.in_stride;
    }
  }

  __device__ void Store(uint32_t input, uint32_t col, float sum) const {
    if (input < stored_) out_[size_t{input} * out_stride_ + col] = sum;
  }
  __device__ void StoreChains(const float (&chains)[kInputs]) const {
#pragma unroll
    for (uint32_t i = 0; i < kInputs; ++i) Store(i, line, FoldChains(chains[i], kWholeWarp));
  }

  uint32_t line;
  const float* in[kInputs];

 private:
  uint32_t stored_;
  float* out_;
  uint32_t out_stride_;
};

// Each struct below is one way to multiply. kLineThreads threads share a line of the weights, Lines
// counts the lines, and Run computes one line's outputs. Chain j always takes columns 2j and 2j + 1
// of every 32, as on the CPU.

// For MXFP4. A thread has four chains, and so needs one word of each block. Four threads load a
// block each, and swap words.
struct FromMxfp4 {
  using Weights = Matrix;
  static constexpr uint32_t kLineThreads = 4, kStepCols = kLineThreads * kBlockCols;
  static constexpr uint32_t Lines(const Matrix& weights) { return weights.rows; }

  __device__ static void Swap(uint32_t gap, uint32_t& low, uint32_t& high) {
    const bool upper = (threadIdx.x & gap) != 0;
    const uint32_t got = __shfl_xor_sync(kWholeWarp, upper ? low : high, gap);
    low = upper ? got : low;
    high = upper ? high : got;
  }

  template <uint32_t kInputs>
  __device__ static void Run(const Matrix& weights, const Task<kInputs, kLineThreads>& task) {
    const uint32_t steps = weights.cols / kStepCols, part = threadIdx.x % kLineThreads;
    const size_t first = size_t{task.line} * steps;
    const auto* all_codes =
        reinterpret_cast<const uint4*>(weights.data) + first * kLineThreads + part;
    const auto* all_scales = reinterpret_cast<const uint32_t*>(weights.scales) + first;

    float chains[kInputs][4] = {};
    uint4 next_codes = LoadOnce(all_codes);
    uint32_t next_scales = __ldg(all_scales);
    for (uint32_t step = 0; step < steps; ++step) {
      uint32_t codes[] = {next_codes.x, next_codes.y, next_codes.z, next_codes.w};
      const uint32_t scales = next_scales, next = min(step + 1, steps - 1);
      next_codes = LoadOnce(all_codes + next * kLineThreads);
      next_scales = __ldg(all_scales + next);
      Swap(1, codes[0], codes[1]), Swap(1, codes[2], codes[3]);
      Swap(2, codes[0], codes[2]), Swap(2, codes[1], codes[3]);
#pragma unroll
      for (uint32_t block = 0; block < 4; ++block) {
        const float scale = Mxfp4Scale(scales >> 8 * block & 0xff);
        float w[8];
#pragma unroll
        for (uint32_t i = 0; i < 8; ++i) w[i] = Mxfp4Weight(codes[block], i, scale);
#pragma unroll
        for (uint32_t input = 0; input < kInputs; ++input) {
          const float* from = task.in[input] + step * kStepCols + block * kBlockCols + 8 * part;
#pragma unroll
          for (uint32_t half = 0; half < 2; ++half) {
            const float4 x = __ldg(reinterpret_cast<const float4*>(from) + half);
            float* sums = chains[input] + 2 * half;
            sums[0] = fmaf(w[4 * half + 1], x.y, fmaf(w[4 * half], x.x, sums[0]));
            sums[1] = fmaf(w[4 * half + 3], x.w, fmaf(w[4 * half + 2], x.z, sums[1]));
          }
        }
      }
    }
#pragma unroll
    for (uint32_t input = 0; input < kInputs; ++input) {
      float sum = (chains[input][0] + chains[input][1]) + (chains[input][2] + chains[input][3]);
      sum += __shfl_xor_sync(kWholeWarp, sum, 1);
      sum += __shfl_xor_sync(kWholeWarp, sum, 2);
      task.Store(input, task.line, sum);
    }
  }
};

// For int8 rows of whole steps. A line's threads load eight blocks as they lie, and take their own
// pairs from shared memory.
struct FromWideInt8 {
  using Weights = Matrix;
  static constexpr uint32_t kLineThreads = kChains, kStepBlocks = 8,
                            kStepCols = kStepBlocks * kBlockCols;
  static constexpr uint32_t Lines(const Matrix& weights) { return weights.rows; }

  static bool Takes(const MatMulArgs& matmul) {
    return matmul.weights.cols % kStepCols == 0 && Aligned(matmul.in, sizeof(float2));
  }

  // Converts a code by placing it in a float's low bits, which is several times as fast as a cast.
  __device__ static float Code(uint32_t pair, uint32_t byte) {
    return __uint_as_float(__byte_perm(pair ^ 0x8080, 0x4b000000, 0x7440 + byte)) - 0x1.0001p23f;
  }

  template <uint32_t kInputs>
  __device__ static void Run(const Matrix& weights, const Task<kInputs, kLineThreads>& task) {
    // The gap keeps a warp's two lines in different banks.
    __shared__ uint4 staged[kThreads / kChains][kChains + 2];
    uint4* own = staged[threadIdx.x / kChains];
    const uint32_t steps = weights.cols / kStepCols;
    const size_t first = size_t{task.line} * steps;
    const auto* all_codes =
        reinterpret_cast<const uint4*>(weights.data) + first * kChains + Chain();
    const auto* all_scales = reinterpret_cast<const uint4*>(weights.scales) + first;

    float chains[kInputs] = {};
    uint4 next_codes = LoadOnce(all_codes),
          later_codes = LoadOnce(all_codes + min(1U, steps - 1) * kChains);
    uint4 next_scales = __ldg(all_scales);
    for (uint32_t step = 0; step < steps; ++step) {
      __syncwarp();
      own[Chain()] = next_codes;
      __syncwarp();
      const uint32_t scales[] = {next_scales.x, next_scales.y, next_scales.z, next_scales.w};
      next_codes = later_codes;
      later_codes = LoadOnce(all_codes + min(step + 2, steps - 1) * kChains);
      next_scales = __ldg(all_scales + min(step + 1, steps - 1));
#pragma unroll
      for (uint32_t block = 0; block < kStepBlocks; ++block) {
        const uint32_t pair = reinterpret_cast<const uint16_t*>(own)[block * kChains + Chain()];
        const float scale = block % 2 == 0 ? EvenOf(scales[block / 2]) : OddOf(scales[block / 2]);
        const float even = Code(pair, 0) * scale, odd = Code(pair, 1) * scale;
#pragma unroll
        for (uint32_t input = 0; input < kInputs; ++input) {
          const float* from = task.in[input] + step * kStepCols + block * kBlockCols;
          const float2 x = __ldg(reinterpret_cast<const float2*>(from) + Chain());
          chains[input] = fmaf(odd, x.y, fmaf(even, x.x, chains[input]));
        }
      }
    }
    task.StoreChains(chains);
  }
};

// For int8 rows of any length and inputs of any alignment.
struct FromInt8 {
  using Weights = Matrix;
  static constexpr uint32_t kLineThreads = kChains;
  static constexpr uint32_t Lines(const Matrix& weights) { return weights.rows; }

  template <uint32_t kInputs>
  __device__ static void Run(const Matrix& weights, const Task<kInputs, kLineThreads>& task) {
    const size_t first = task.line * weights.cols;
    const uint32_t cols = weights.cols;
    float chains[kInputs] = {};
#pragma unroll 16 / kInputs
    for (uint32_t col = 2 * Chain(); col < cols; col += kBlockCols) {
      const char2 codes = __ldg(reinterpret_cast<const char2*>(weights.data + first + col));
      const float scale = Int8Scale(weights, first + col);
#pragma unroll
      for (uint32_t input = 0; input < kInputs; ++input) {
        const float* x = task.in[input] + col;
        chains[input] = fmaf(codes.x * scale, __ldg(x), chains[input]);
        chains[input] = fmaf(codes.y * scale, __ldg(x + 1), chains[input]);
      }
    }
    task.StoreChains(chains);
  }
};

// What the two ways for FP8 share. A thread has two chains, and so needs one word of each block.
struct Fp8Chains {
  using Weights = Matrix;
  static constexpr uint32_t kLineThreads = 8;
  static constexpr uint32_t Lines(const Matrix& weights) { return weights.rows; }

  __device__ static void Advance(const float4& w, const float4& x, float2& chains) {
    chains.x = fmaf(w.y, x.y, fmaf(w.x, x.x, chains.x));
    chains.y = fmaf(w.w, x.w, fmaf(w.z, x.z, chains.y));
  }

  template <uint32_t kInputs>
  __device__ static void Store(const Task<kInputs, kLineThreads>& task,
                               const float2 (&chains)[kInputs]) {
#pragma unroll
    for (uint32_t input = 0; input < kInputs; ++input) {
      float sum = chains[input].x + chains[input].y;
      for (uint32_t gap = 1; gap < kLineThreads; gap *= 2)
        sum += __shfl_xor_sync(kWholeWarp, sum, gap);
      task.Store(input, task.line, sum);
    }
  }
};

// For FP8 rows of whole steps, each within one scale. A line's threads load four blocks as they
// lie, several steps ahead, and take their own words from shared memory.
struct FromWideFp8 : Fp8Chains {
  static constexpr uint32_t kStepBlocks = 4, kStepCols = kStepBlocks * kBlockCols, kAhead = 6;

  static bool Takes(const MatMulArgs& matmul) {
    const size_t sides = matmul.weights.cols | size_t{1} << matmul.weights.blocks.log_cols;
    return sides % kStepCols == 0 && Aligned(matmul.in, sizeof(float4));
  }

  template <uint32_t kInputs>
  __device__ static void Run(const Matrix& weights, const Task<kInputs, kLineThreads>& task) {
    // The gap keeps a warp's four lines in different banks.
    __shared__ uint4 staged[kThreads / kLineThreads][kLineThreads + 2];
    uint4* const own = staged[threadIdx.x / kLineThreads];
    const uint32_t steps = weights.cols / kStepCols, part = threadIdx.x % kLineThreads;
    const auto* all_codes =
        reinterpret_cast<const uint4*>(weights.data + task.line * weights.cols) + part;
    const std::byte* scales = weights.scales + weights.blocks.ScalesOffset(task.line, weights.cols);
    uint4 codes[kAhead];
    uint32_t scale_bits[kAhead];
    const auto load = [&](uint32_t step, uint32_t slot) {
      if (step >= steps) return;
      codes[slot] = LoadOnce(all_codes + step * kLineThreads);
      scale_bits[slot] = Fp8ScaleBits(weights.blocks, scales, step * kStepCols);
      if (part >= kStepBlocks || threadIdx.x % kWarpThreads >= kLineThreads) return;
#pragma unroll
      for (const float* x : task.in)
        asm volatile("prefetch.global.L1 [%0];" ::"l"(x + step * kStepCols + part * kBlockCols));
    };
#pragma unroll
    for (uint32_t slot = 0; slot < kAhead; ++slot) load(slot, slot);

    float2 chains[kInputs] = {};
    for (uint32_t first = 0; first < steps; first += kAhead) {
#pragma unroll
      for (uint32_t slot = 0; slot < kAhead; ++slot) {
        const uint32_t step = first + slot;
        if (step >= steps) break;
        __syncwarp();
        own[part] = codes[slot];
        __syncwarp();
        const float factor = fp8::Factor(scale_bits[slot], weights.blocks.type);
        load(step + kAhead, slot);
#pragma unroll
        for (uint32_t block = 0; block < kStepBlocks; ++block) {
          const float4 w = Fp8Weights(
              reinterpret_cast<const uint32_t*>(own)[block * kLineThreads + part], factor);
#pragma unroll
          for (uint32_t input = 0; input < kInputs; ++input) {
            const float* from = task.in[input] + step * kStepCols + block * kBlockCols;
            Advance(w, __ldg(reinterpret_cast<const float4*>(from) + part), chains[input]);
          }
        }
      }
    }
    Store(task, chains);
  }
};

// For FP8 rows and scales of any length, and inputs of any alignment.
struct FromFp8 : Fp8Chains {
  template <uint32_t kInputs>
  __device__ static void Run(const Matrix& weights, const Task<kInputs, kLineThreads>& task) {
    const std::byte* codes = weights.data + task.line * weights.cols;
    const std::byte* scales = weights.scales + weights.blocks.ScalesOffset(task.line, weights.cols);
    float2 chains[kInputs] = {};
#pragma unroll 4
    for (uint32_t col = 4 * (threadIdx.x % kLineThreads); col < weights.cols; col += kBlockCols) {
      const float4 w =
          Fp8Weights(LoadOnce(reinterpret_cast<const uint32_t*>(codes + col)),
                     fp8::Factor(Fp8ScaleBits(weights.blocks, scales, col), weights.blocks.type));
#pragma unroll
      for (uint32_t input = 0; input < kInputs; ++input) {
        const float* x = task.in[input] + col;
        Advance(w, {__ldg(x), __ldg(x + 1), __ldg(x + 2), __ldg(x + 3)}, chains[input]);
      }
    }
    Store(task, chains);
  }
};

// For BF16: a Matrix whose rows are whole blocks, or a Panel with rows of any length.
template <typename Source>
struct FromBf16 {
  using Weights = Source;
  static constexpr uint32_t kLineThreads = kChains;
  static constexpr uint32_t Lines(const Source& weights) { return weights.rows; }

  __device__ static const void* At(const Panel& panel, uint32_t row, uint32_t col) {
    return panel.At(row, col);
  }
  __device__ static const void* At(const Matrix& matrix, uint32_t row, uint32_t col) {
    return matrix.data + 2 * (row * matrix.cols + col);
  }

  template <uint32_t kInputs>
  __device__ static void Run(const Source& weights, const Task<kInputs, kLineThreads>& task) {
    const uint32_t cols = weights.cols, end = RoundUp(cols, kBlockCols);
    float chains[kInputs] = {};
#pragma unroll 16 / kInputs
    for (uint32_t col = 2 * Chain(); col < end; col += kBlockCols) {
      const uint32_t pair = LoadOnce(static_cast<const uint32_t*>(At(weights, task.line, col)));
#pragma unroll
      for (uint32_t input = 0; input < kInputs; ++input) {
        const float* x = task.in[input] + col;
        chains[input] = fmaf(EvenOf(pair), col < cols ? __ldg(x) : 0, chains[input]);
        chains[input] = fmaf(OddOf(pair), col + 1 < cols ? __ldg(x + 1) : 0, chains[input]);
      }
    }
    task.StoreChains(chains);
  }
};

// For transposed weights. A thread has two columns, and sums each as one chain down the rows.
struct Transposed {
  using Weights = Panel;
  static constexpr uint32_t kLineThreads = 1;
  static constexpr uint32_t Lines(const Panel& weights) { return DivideUp(weights.cols, 2); }

  template <uint32_t kInputs>
  __device__ static void Run(const Panel& weights, const Task<kInputs, kLineThreads>& task) {
    const uint32_t col = 2 * task.line;
    float even[kInputs] = {}, odd[kInputs] = {};
    // So many rows are loaded together, since the multiply-adds must wait for each other.
    constexpr uint32_t kAtOnce = kInputs == 1 ? 32 : 8;
    for (uint32_t first = 0; first < weights.rows; first += kAtOnce) {
      uint32_t pairs[kAtOnce];
      float x[kAtOnce][kInputs];
#pragma unroll
      for (uint32_t i = 0; i < kAtOnce; ++i) {
        const uint32_t row = min(first + i, weights.rows - 1);
        pairs[i] = __ldg(reinterpret_cast<const uint32_t*>(weights.At(row, col)));
#pragma unroll
        for (uint32_t input = 0; input < kInputs; ++input)
          x[i][input] = __ldg(task.in[input] + row);
      }
#pragma unroll
      for (uint32_t at = 0; at < kAtOnce * kInputs; ++at) {
        const uint32_t i = at / kInputs, input = at % kInputs;
        if (first + i >= weights.rows) continue;
        even[input] = fmaf(x[i][input], EvenOf(pairs[i]), even[input]);
        odd[input] = fmaf(x[i][input], OddOf(pairs[i]), odd[input]);
      }
    }
#pragma unroll
    for (uint32_t input = 0; input < kInputs; ++input) {
      task.Store(input, col, even[input]);
      if (col + 1 < weights.cols) task.Store(input, col + 1, odd[input]);
    }
  }
};

template <typename Way, uint32_t kInputs>
__global__ void __launch_bounds__(kThreads)
    ChainKernel(const __grid_constant__ Batch<ChainJob<typename Way::Weights>> batch) {
  uint32_t block = 0;
  const auto& job = batch.Find(block);
  Way::Run(job.weights, Task<kInputs, Way::kLineThreads>(job, block, Way::Lines(job.weights)));
}

const MatMulArgs& MatMulOf(const MatMulArgs& matmul) { return matmul; }
const MatMulArgs& MatMulOf(const PanelMatMul& matmul) { return matmul.matmul; }

// Launches the kernel for the smallest of `kInputs, kMore...` that covers the input rows of every
// matmul, or else for the largest.
template <typename Way, uint32_t kInputs, uint32_t... kMore, typename AnyMatMul>
void MultiplyChains(const Queue& queue, std::span<const AnyMatMul> matmuls) {
  if constexpr (sizeof...(kMore) > 0) {
    const auto has_more = [](const auto& each) { return MatMulOf(each).in.rows > kInputs; };
    if (std::ranges::any_of(matmuls, has_more))
      return MultiplyChains<Way, kMore...>(queue, matmuls);
  }
  Batch<ChainJob<typename Way::Weights>> batch;
  for (const AnyMatMul& each : matmuls) {
    const MatMulArgs& matmul = MatMulOf(each);
    batch.Add(ChainJobOf(each.weights, matmul),
              Task<kInputs, Way::kLineThreads>::Blocks(Way::Lines(each.weights), matmul.in.rows));
  }
  Launch(queue, ChainKernel<Way, kInputs>, {batch.blocks(), kThreads}, batch);
}

}  // namespace

bool CanMultiplyDirectly(const MatMulArgs& matmul) {
  const Matrix& weights = matmul.weights;
  switch (weights.format) {
    case WeightFormat::kPacked:
      return weights.cols % kGroupWeights == 0 && weights.first_weight % kGroupWeights == 0 &&
             Aligned(matmul.in, sizeof(float4));
    case WeightFormat::kMxfp4:
      return weights.cols % FromMxfp4::kStepCols == 0 && Aligned(matmul.in, sizeof(float4));
    case WeightFormat::kBf16:
      return weights.cols % kBlockCols == 0;
    case WeightFormat::kInt8:
    case WeightFormat::kFp8:
      return true;  // Widening it into a BF16 panel would round the weights.
  }
  return false;
}

void MultiplyDirectly(const Queue& queue, std::span<const MatMulArgs> matmuls) {
  switch (matmuls.front().weights.format) {
    case WeightFormat::kPacked:
      return MultiplyPacked(queue, matmuls);
    case WeightFormat::kMxfp4:
      return MultiplyChains<FromMxfp4, 1, 2, 4, 8>(queue, matmuls);
    case WeightFormat::kBf16:
      return MultiplyChains<FromBf16<Matrix>, 1, 8>(queue, matmuls);
    case WeightFormat::kInt8:
      if (std::ranges::all_of(matmuls, FromWideInt8::Takes))
        return MultiplyChains<FromWideInt8, 1, 8>(queue, matmuls);
      return MultiplyChains<FromInt8, 1, 8>(queue, matmuls);
    case WeightFormat::kFp8:
      if (std::ranges::all_of(matmuls, FromWideFp8::Takes))
        return MultiplyChains<FromWideFp8, 1, 4, 8>(queue, matmuls);
      return MultiplyChains<FromFp8, 4>(queue, matmuls);
  }
}

void MultiplyFromPanels(const Queue& queue, std::span<const PanelMatMul> matmuls,
                        Orientation orientation) {
  if (orientation == Orientation::kTransposed)
    return MultiplyChains<Transposed, 1, 8>(queue, matmuls);
  MultiplyChains<FromBf16<Panel>, 1, 8>(queue, matmuls);
}

}  // namespace sluice::cuda
