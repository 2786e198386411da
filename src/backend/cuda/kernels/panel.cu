// Fills panels: weights of any format are widened to BF16, and float32 inputs are rounded to it.
// Widening is exact, except that int8 weights are rounded, and that FP8 weights with F32 scales
// keep 16 bits.

#include "backend/cuda/kernels/panel.cuh"
#include "backend/cuda/kernels/weights.cuh"

namespace sluice::cuda {
namespace {

struct RoundingJob {
  Tensor from;
  Panel to;
};

__global__ void RoundingKernel(const __grid_constant__ Batch<RoundingJob> batch) {
  uint32_t block = 0;
  const RoundingJob& job = batch.Find(block);
  FillValues(job.to, block, [&](uint32_t row, uint32_t col) {
    return job.from.row(row)[col < job.from.cols ? col : col - job.from.cols];
  });
}

struct WideningJob {
  Matrix from;
  Panel to;
};

constexpr uint32_t kBlockGroups = kFillThreads / kChains;

// A packed view's weights lie in the groups from FirstGroup up to EndGroup.
constexpr uint32_t FirstGroup(const Matrix& view) { return view.first_weight / kGroupWeights; }
constexpr uint32_t EndGroup(const Matrix& view) {
  return DivideUp(view.first_weight + view.rows * view.cols, kGroupWeights);
}

__device__ void WidenPacked(const WideningJob& job, uint32_t block) {
  __shared__ EscapeTable tables[kBlockGroups];
  EscapeTable& table = tables[threadIdx.x / kChains];
  table.Clear();
  const uint32_t own = FirstGroup(job.from) + block * kBlockGroups + threadIdx.x / kChains;
  const uint32_t group = min(own, EndGroup(job.from) - 1);
  const PackedGroups groups(job.from);
  const DecodedGroup decoded =
      groups.Decode(group, groups.Load(group, groups.Locate(group)), table);
  if (own != group) return;

  // Before the view's start, this wraps around to a row that it does not have.
  const uint32_t first = size_t{group} * kGroupWeights - job.from.first_weight + 2 * Chain();
  const Panel& to = job.to;
  if (to.cols % Panel::kTileCols == 0 && job.from.first_weight % kGroupWeights == 0) {
    uint32_t row = first / to.cols, col = first % to.cols;
#pragma unroll
    for (uint32_t slice = 0; slice < packed::kGroupSlices; ++slice) {
      if (row >= to.rows) return;
      *reinterpret_cast<uint32_t*>(to.At(row, col)) =
          __float_as_uint(decoded.Even(slice)) >> 16 | __float_as_uint(decoded.Odd(slice));
      col += packed::kSliceWeights;
      if (col >= to.cols) col -= to.cols, ++row;
    }
    return;
  }
  const auto store = [&](uint32_t place, float weight) {
    const uint32_t row = place / to.cols, col = place % to.cols;
    if (row >= to.rows) return;
    *to.At(row, col) = __float_as_uint(weight) >> 16;
    if (col + 1 < to.cols) return;
#pragma unroll 1
    for (uint32_t pad = to.cols; pad % Panel::kTileCols != 0; ++pad) *to.At(row, pad) = 0;
  };
#pragma unroll
  for (uint32_t slice = 0; slice < packed::kGroupSlices; ++slice) {
    store(first + slice * packed::kSliceWeights, decoded.Even(slice));
    store(first + slice * packed::kSliceWeights + 1, decoded.Odd(slice));
  }
}

__device__ void WidenMxfp4(const WideningJob& job, uint32_t block) {
  FillChunk(job.to, block, [&](uint32_t row, uint32_t col, float(&values)[Panel::kChunkCols]) {
    const size_t place = size_t{row} * job.to.cols + col;
    const uint32_t codes = LoadOnce(reinterpret_cast<const uint32_t*>(job.from.data) + place / 8);
    const float scale =
        Mxfp4Scale(static_cast<uint32_t>(job.from.scales[place / kMxfp4GroupColumns]));
#pragma unroll
    for (uint32_t i = 0; i < Panel::kChunkCols; ++i) values[i] = Mxfp4Weight(codes, i, scale);
  });
}

__device__ void WidenFp8(const WideningJob& job, uint32_t block) {
  const Matrix& from = job.from;
  FillChunk(job.to, block, [&](uint32_t row, uint32_t at, float(&values)[Panel::kChunkCols]) {
    const uint32_t col = at < from.cols ? at : at - from.cols;
    const auto* codes = reinterpret_cast<const uint32_t*>(from.data + row * from.cols + col);
    const std::byte* scales = from.scales + from.blocks.ScalesOffset(row, from.cols);
    const float factor = fp8::Factor(Fp8ScaleBits(from.blocks, scales, col), from.blocks.type);
#pragma unroll
    for (uint32_t i = 0; i < Panel::kChunkCols; i += 4) {
      const float4 w = Fp8Weights(__ldg(codes + i / 4), factor);
      values[i] = w.x, values[i + 1] = w.y, values[i + 2] = w.z, values[i + 3] = w.w;
    }
    if (at == col) return;
#pragma unroll
    for (float& value : values) value -= __bfloat162float(__float2bfloat16(value));
  });
}

__global__ void __launch_bounds__(kFillThreads)
    WideningKernel(const __grid_constant__ Batch<WideningJob> batch) {
  uint32_t block = 0;
  const WideningJob& job = batch.Find(block);
  switch (job.from.format) {
    case WeightFormat::kPacked:
      return WidenPacked(job, block);
    case WeightFormat::kMxfp4:
      return WidenMxfp4(job, block);
    case WeightFormat::kFp8:
      return WidenFp8(job, block);
    case WeightFormat::kBf16:
    case WeightFormat::kInt8:
      break;
  }
  FillValues(job.to, block, [&](uint32_t row, uint32_t col) {
    const size_t place = size_t{row} * job.to.cols + col;
    if (job.from.format == WeightFormat::kInt8)
      return static_cast<int8_t>(job.from.data[place]) * Int8Scale(job.from, place);
    return EvenOf(reinterpret_cast<const uint16_t*>(job.from.data)[place]);
  });
}

}  // namespace

void FillPanels(const Queue& queue, std::span<const PanelMatMul> matmuls) {
  Batch<WideningJob> widenings;
  Batch<RoundingJob> roundings;
  const uint16_t* rounded = nullptr;
  for (const auto& [weights, rounded_in, matmul] : matmuls) {
    const Matrix& from = matmul.weights;
    // This switch is host code, so the compiler reports a format that WideningKernel lacks.
    switch (from.format) {
      case WeightFormat::kPacked:
        widenings.Add({from, weights}, DivideUp(EndGroup(from) - FirstGroup(from), kBlockGroups));
        break;
      case WeightFormat::kBf16:
      case WeightFormat::kMxfp4:
      case WeightFormat::kInt8:
      case WeightFormat::kFp8:
        widenings.Add({from, weights}, FillBlocks(weights));
    }
    if (rounded_in.data == nullptr || rounded_in.data == rounded) continue;
    roundings.Add({matmul.in, rounded_in}, FillBlocks(rounded_in));
    rounded = rounded_in.data;
  }
  Launch(queue, WideningKernel, {widenings.blocks(), kFillThreads}, widenings);
  Launch(queue, RoundingKernel, {roundings.blocks(), kFillThreads}, roundings);
}

}  // namespace sluice::cuda
