// Multiplies packed weights by float32 rows in the fixed order, up to eight rows at a time.
//
// Each of 16 threads has one chain, and the inputs pass through shared memory. With more than two
// input rows, loading the inputs would be the limit. So a thread then has its chain of two weight
// rows, and each input that it loads serves both.

#include <cuda_pipeline.h>

#include "backend/cuda/kernels/chains.cuh"
#include "backend/cuda/kernels/weights.cuh"

namespace sluice::cuda {
namespace {

constexpr uint32_t kThreads = 128, kHalfWarps = kThreads / kChains;
static_assert(kGroupWeights == 4 * kThreads);

// Half a warp takes kLines weight rows through kInputs input rows. Those past the end repeat the
// last, and are not stored.
template <uint32_t kInputs, uint32_t kLines>
__global__ void __launch_bounds__(kThreads)
    PackedRowsKernel(const __grid_constant__ Batch<ChainJob<Matrix>> batch) {
  __shared__ EscapeTable tables[kHalfWarps];
  // One group's inputs are multiplied while the next group's arrive in the other half.
  __shared__ __align__(16) float staged[2][kInputs][kGroupWeights];
  uint32_t block = 0;
  const ChainJob<Matrix>& job = batch.Find(block);
  const uint32_t turns = DivideUp(job.inputs, kInputs), first_input = block % turns * kInputs;
  const uint32_t first_line = (block / turns * kHalfWarps + threadIdx.x / kChains) * kLines;
  const uint32_t rows = job.weights.rows, count = job.weights.cols / kGroupWeights;
  const auto stage = [&](uint32_t step) {
#pragma unroll
    for (uint32_t i = 0; i < kInputs; ++i) {
      const float* row = job.in + size_t{min(first_input + i, job.inputs - 1)} * job.in_stride;
      __pipeline_memcpy_async(&staged[step % 2][i][4 * threadIdx.x],
                              row + step * kGroupWeights + 4 * threadIdx.x, sizeof(float4));
    }
    __pipeline_commit();
  };
  stage(0);

  EscapeTable& table = tables[threadIdx.x / kChains];
  table.Clear();
  const PackedGroups groups(job.weights);
  uint32_t first[kLines];
  GroupWords words[kLines];
  ExtrasRange next_extras[kLines];
#pragma unroll
  for (uint32_t line = 0; line < kLines; ++line) {
    first[line] =
        job.weights.first_weight / kGroupWeights + min(first_line + line, rows - 1) * count;
    words[line] = groups.Load(first[line], groups.Locate(first[line]));
    next_extras[line] = groups.Locate(first[line] + min(1, count - 1));
  }

  float chains[kLines][kInputs] = {};
  for (uint32_t step = 0; step < count; ++step) {
    DecodedGroup decoded[kLines];
#pragma unroll
    for (uint32_t line = 0; line < kLines; ++line) {
      decoded[line] = groups.Decode(first[line] + step, words[line], table);
      if (step + 1 < count) words[line] = groups.Load(first[line] + step + 1, next_extras[line]);
      next_extras[line] = groups.Locate(first[line] + min(step + 2, count - 1));
    }
    __pipeline_wait_prior(0);
    __syncthreads();
    if (step + 1 < count) stage(step + 1);
#pragma unroll
    for (uint32_t slice = 0; slice < packed::kGroupSlices; ++slice) {
#pragma unroll
      for (uint32_t i = 0; i < kInputs; ++i) {
        const float2 x =
            reinterpret_cast<const float2*>(staged[step % 2][i])[slice * kChains + Chain()];
#pragma unroll
        for (uint32_t line = 0; line < kLines; ++line) {
          float& chain = chains[line][i];
          chain = fmaf(decoded[line].Odd(slice), x.y, fmaf(decoded[line].Even(slice), x.x, chain));
        }
      }
    }
  }

#pragma unroll
  for (uint32_t at = 0; at < kLines * kInputs; ++at) {
    const uint32_t line = first_line + at % kLines, input = first_input + at / kLines;
    const float sum = FoldChains(chains[at % kLines][at / kLines], kWholeWarp);
    if (Chain() == at % kChains && line < rows && input < job.inputs)
      job.out[size_t{input} * job.out_stride + line] = sum;
  }
}

template <uint32_t kInputs, uint32_t kLines>
void MultiplyRows(const Queue& queue, std::span<const MatMulArgs> matmuls) {
  Batch<ChainJob<Matrix>> batch;
  for (const MatMulArgs& each : matmuls) {
    batch.Add(ChainJobOf(each.weights, each),
              DivideUp(each.weights.rows, kHalfWarps * kLines) * DivideUp(each.in.rows, kInputs));
  }
  Launch(queue, PackedRowsKernel<kInputs, kLines>, {batch.blocks(), kThreads}, batch);
}

// A small matrix has too few threads to fill the card if each takes two of its rows.
template <uint32_t kInputs>
void ChooseLines(const Queue& queue, std::span<const MatMulArgs> matmuls) {
  size_t lines = 0;
  for (const MatMulArgs& each : matmuls)
    lines += each.weights.rows * DivideUp(each.in.rows, kInputs);
  lines < 2048 ? MultiplyRows<kInputs, 1>(queue, matmuls)
               : MultiplyRows<kInputs, 2>(queue, matmuls);
}

}  // namespace

void MultiplyPacked(const Queue& queue, std::span<const MatMulArgs> matmuls) {
  size_t inputs = 0;
  for (const MatMulArgs& each : matmuls) inputs = std::max(inputs, each.in.rows);
  if (inputs == 1) return MultiplyRows<1, 1>(queue, matmuls);
  if (inputs == 2) return MultiplyRows<2, 1>(queue, matmuls);
  inputs <= 4 ? ChooseLines<4>(queue, matmuls) : ChooseLines<8>(queue, matmuls);
}

}  // namespace sluice::cuda
