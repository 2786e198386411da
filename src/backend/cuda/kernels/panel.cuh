// Panels: temporary BF16 copies of weights and inputs, in the layout of the tensor cores. They let
// one matmul kernel serve every weight format.
#pragma once

#include <cstdint>

#include <cuda_bf16.h>

#include "backend/cuda/kernels/launch.cuh"

namespace sluice::cuda {

// A BF16 matrix in the workspace, laid out as tensor cores read it from shared memory: in tiles of
// 128 rows by 64 columns, within which chunk c of a row, 16 bytes, lies at c ^ (row % 8). Past its
// last column are zeros; past its last row, anything.
struct Panel {
  static constexpr uint32_t kTileRows = 128, kTileCols = 64, kChunkCols = 8;
  static constexpr uint32_t kTileValues = kTileRows * kTileCols;
  static constexpr uint32_t kTileBytes = 2 * kTileValues;
  // A matmul takes its weights two tiles at a time.
  static constexpr uint32_t kWeightRows = 2 * kTileRows;

  static size_t Bytes(size_t rows, size_t cols, size_t row_unit) {
    return RoundUp(rows, row_unit) * RoundUp(cols, kTileCols) * 2;
  }
  static Panel In(Arena& arena, size_t rows, size_t cols, size_t row_unit) {
    return {arena.Take<uint16_t>(Bytes(rows, cols, row_unit) / 2), static_cast<uint32_t>(rows),
            static_cast<uint32_t>(cols)};
  }

  constexpr uint32_t tiles_across() const { return DivideUp(cols, kTileCols); }
  constexpr uint32_t chunks_across() const { return tiles_across() * (kTileCols / kChunkCols); }

  constexpr uint16_t* Tile(uint32_t down, uint32_t across) const {
    return data + (size_t{down} * tiles_across() + across) * kTileValues;
  }
  constexpr static uint32_t Within(uint32_t row, uint32_t col) {
    return row % kTileRows * kTileCols + (col % kTileCols ^ row % 8 * kChunkCols);
  }
  constexpr uint16_t* At(uint32_t row, uint32_t col) const {
    return Tile(row / kTileRows, col / kTileCols) + Within(row, col);
  }

  uint16_t* data;
  uint32_t rows;
  uint32_t cols;
};

// Rounds `values` to the nearest BF16 and stores them as the chunk whose first column is `col`.
__device__ inline void StoreChunk(const Panel& panel, uint32_t row, uint32_t col,
                                  const float (&values)[Panel::kChunkCols]) {
  const auto pair = [&](uint32_t i) {
    const __nv_bfloat162_raw rounded = __floats2bfloat162_rn(values[i], values[i + 1]);
    return rounded.x | uint32_t{rounded.y} << 16;
  };
  *reinterpret_cast<uint4*>(panel.At(row, col)) = {pair(0), pair(2), pair(4), pair(6)};
}

// Filling a panel takes a thread for each chunk.
inline constexpr uint32_t kFillThreads = 256;

inline size_t FillBlocks(const Panel& panel) {
  return DivideUp(size_t{panel.rows} * panel.chunks_across(), kFillThreads);
}

// Calls fn(row, first column, values) for this thread's chunk, unless that is only padding.
template <typename Fn>
__device__ void FillChunk(const Panel& panel, uint32_t block, const Fn& fn) {
  const uint32_t chunk = block * kFillThreads + threadIdx.x;
  const uint32_t row = chunk / panel.chunks_across();
  const uint32_t col = chunk % panel.chunks_across() * Panel::kChunkCols;
  if (row >= panel.rows) return;
  float values[Panel::kChunkCols] = {};
  if (col < panel.cols) fn(row, col, values);
  StoreChunk(panel, row, col, values);
}

// Fills this thread's chunk with value(row, col), and with zeros past the last column.
template <typename Fn>
__device__ void FillValues(const Panel& panel, uint32_t block, const Fn& value) {
  FillChunk(panel, block, [&](uint32_t row, uint32_t col, float(&values)[Panel::kChunkCols]) {
#pragma unroll
    for (uint32_t i = 0; i < Panel::kChunkCols; ++i) {
      if (col + i < panel.cols) values[i] = value(row, col + i);
    }
  });
}

template <typename Fn>
__global__ void FillKernel(Panel panel, const __grid_constant__ Fn value) {
  FillValues(panel, blockIdx.x, value);
}

template <typename Fn>
void Fill(const Queue& queue, const Panel& panel, const Fn& value) {
  Launch(queue, FillKernel<Fn>, {FillBlocks(panel), kFillThreads}, panel, value);
}

// FP8 weights with more bits than BF16 holds are split into two terms: a row of their panel has the
// rounded weights and then the remainders, and a row of the inputs' panel has the inputs twice.
constexpr size_t PanelCols(const Matrix& weights) {
  return weights.format == WeightFormat::kFp8 && !weights.fits_bf16() ? 2 * weights.cols
                                                                      : weights.cols;
}

// A matmul whose operands go through panels.
struct PanelMatMul {
  Panel weights;
  Panel rounded_in;  // Only for tensor cores.
  MatMulArgs matmul;
};

// Each of the two functions below takes at most Batch::kMaxJobs matmuls.

// Fills each `weights` panel from its matmul, and each `rounded_in` that is given. See panel.cu.
void FillPanels(const Queue& queue, std::span<const PanelMatMul> matmuls);
// matmul.out = rounded_in * transpose(weights). Each output is summed in the order of the columns,
// and never split, so it does not depend on the other rows. See tensor_cores.cu.
void MultiplyOnTensorCores(const Queue& queue, std::span<const PanelMatMul> matmuls);

}  // namespace sluice::cuda
