#include "backend/cpu/matmul.h"

#include <algorithm>
#include <vector>

#include "backend/cpu/flush_subnormals.h"
#include "backend/pending_checks.h"
#include "base/rounding.h"

namespace sluice::cpu {
namespace {

// From so many input rows on, transposing the weights for Kernels::matmul_by_chains pays.
constexpr size_t kMinChainRows = 72;
// Such a task's weights should about fit the L2 cache. The two limits bound its workspace.
constexpr size_t kChainWeights = 700'000, kMaxChainWeights = 1'200'000, kMaxChainOutputs = 49'152;

// One task: some rows of one matmul's inputs while packing, or of its weights while multiplying.
struct RowRange {
  size_t matmul;
  size_t first_row;
  size_t rows;
};

// Returns the most weight rows for a task of matmul_by_chains, or 0 if that does not suit `matmul`.
size_t MaxChainTaskRows(const MatMulArgs& matmul) {
  if (matmul.in.rows < kMinChainRows || !matmul.weights.fits_bf16()) return 0;
  const size_t cols = RoundUp(matmul.in.cols, kBlockCols);
  const size_t rows = std::max(kChainWeights / cols, kChainTaskUnit);
  if (rows * cols > kMaxChainWeights) return 0;
  return RoundDown(std::min(rows, kMaxChainOutputs / matmul.in.rows), kChainTaskUnit);
}

bool ByChains(const MatMulArgs& matmul) { return MaxChainTaskRows(matmul) > 0; }

// A measure of the time that one row of the weights takes.
size_t RowWork(const MatMulArgs& matmul) { return matmul.in.cols * (matmul.in.rows + kFewRows); }

// Returns the weight rows for the task that starts at `row`, which should do about `work`.
size_t TaskRows(const MatMulArgs& matmul, size_t row, size_t work, size_t tile_rows) {
  const Matrix& weights = matmul.weights;
  if (weights.pending_checks != nullptr) {
    SLUICE_CHECK(weights.format != WeightFormat::kPacked);
    // A task ends at the row in which a chunk starts, so that it reads just the chunks it checks.
    constexpr size_t kMinRows = 16;
    if (row + kMinRows >= weights.rows) return kMinRows;
    const std::byte* soonest = weights.Rows(row + kMinRows, 0).data;
    return kMinRows + weights.pending_checks->BytesToNextChunk(soonest) / weights.row_bytes();
  }
  // The units are whole register tiles, on any instruction set.
  const size_t unit = ByChains(matmul) ? kChainTaskUnit : matmul.in.rows <= tile_rows ? 8 : 24;
  return std::clamp(RoundDown(work / RowWork(matmul), unit), unit,
                    ByChains(matmul) ? MaxChainTaskRows(matmul) : kMaxTaskRows);
}

// Large tasks fetch the inputs less often. The last ones are small, so that the threads finish
// together.
std::vector<RowRange> CutWeights(std::span<const MatMulArgs> matmuls, size_t threads,
                                 size_t tile_rows) {
  size_t work_left = 0;
  for (const MatMulArgs& matmul : matmuls) work_left += matmul.weights.rows * RowWork(matmul);
  std::vector<RowRange> tasks;
  for (size_t i = 0; i < matmuls.size(); ++i) {
    const size_t all_rows = matmuls[i].in.rows == 0 ? 0 : matmuls[i].weights.rows;
    for (size_t row = 0, rows = 0; row < all_rows; row += rows) {
      rows = TaskRows(matmuls[i], row, 2 * work_left / (3 * threads), tile_rows);
      rows = std::min(rows, all_rows - row);
      tasks.push_back({i, row, rows});
      work_left -= rows * RowWork(matmuls[i]);
    }
  }
  return tasks;
}

// Packs the inputs for their kernels, and returns where each matmul's are.
std::vector<const float*> PackInputs(std::span<const MatMulArgs> matmuls, const Kernels& kernels,
                                     ThreadPool& pool, Workspace& packed) {
  std::vector<size_t> offsets(matmuls.size());
  std::vector<RowRange> tiles;
  size_t floats = 0;
  for (size_t i = 0; i < matmuls.size(); ++i) {
    const Tensor& in = matmuls[i].in;
    if (i > 0 && in == matmuls[i - 1].in && ByChains(matmuls[i]) == ByChains(matmuls[i - 1])) {
      offsets[i] = offsets[i - 1];
      continue;
    }
    offsets[i] = std::exchange(floats, floats + in.rows * RoundUp(in.cols, kBlockCols));
    const size_t step = ByChains(matmuls[i]) ? kernels.chain_tile_rows : kernels.tile_rows;
    for (size_t row = 0; row < in.rows; row += step)
      tiles.push_back({i, row, std::min(step, in.rows - row)});
  }
  float* const all = packed.Floats(floats);
  pool.Run(tiles.size(), [&](size_t index, size_t) {
    const auto [i, first_row, rows] = tiles[index];
    const Tensor& in = matmuls[i].in;
    if (ByChains(matmuls[i])) return kernels.pack_chain_tile(in, first_row, all + offsets[i]);
    kernels.pack_tile(in.Rows(first_row, rows),
                      all + offsets[i] + first_row * RoundUp(in.cols, kBlockCols));
  });
  std::vector<const float*> inputs;
  inputs.reserve(offsets.size());
  for (const size_t offset : offsets) inputs.push_back(all + offset);
  return inputs;
}

void Multiply(const MatMulArgs& task, const float* inputs, size_t max_rows,
              decltype(Kernels::matmul) kernel, Workspace& workspace) {
  const FlushSubnormals flush;
  for (size_t row = 0; row < task.weights.rows; row += max_rows) {
    const MatMulArgs part = task.Outputs(row, std::min(max_rows, task.weights.rows - row));
    kernel(part.weights, inputs, part.out, workspace);
  }
}

}  // namespace

void MatMulInParallel(std::span<const MatMulArgs> matmuls, const Kernels& kernels, ThreadPool& pool,
                      Workspace& packed, std::span<Workspace> workspaces) {
  for (const MatMulArgs& matmul : matmuls) matmul.CheckShapes(Orientation::kPlain);
  const std::vector<const float*> inputs = PackInputs(matmuls, kernels, pool, packed);
  const std::vector<RowRange> tasks = CutWeights(matmuls, pool.size(), kernels.tile_rows);
  pool.Run(tasks.size(), [&](size_t index, size_t worker) {
    const auto [i, first_row, rows] = tasks[index];
    const MatMulArgs task = matmuls[i].Outputs(first_row, rows);
    if (ByChains(task)) {
      Multiply(task, inputs[i], MaxChainTaskRows(task), kernels.matmul_by_chains,
               workspaces[worker]);
    } else {
      Multiply(task, inputs[i], kMaxTaskRows, kernels.matmul, workspaces[worker]);
    }
    // The matmul goes first because it hides the memory's latency better than a checksum does.
    if (const Matrix& weights = task.weights; weights.pending_checks != nullptr) {
      weights.pending_checks->CheckChunksStartingIn({weights.data, rows * weights.row_bytes()});
      weights.pending_checks->CheckChunksStartingIn({weights.scales, rows * weights.row_scales()});
    }
  });
}

}  // namespace sluice::cpu
