// The two kinds of attention: the recurrence of Kimi Delta Attention, and softmax attention on a
// paged KV cache, with its indexer. All keep the CPU's order at every precision.

#include <algorithm>
#include <cmath>

#include "backend/vulkan/kernels/kernels.h"
#include "base/error.h"
#include "base/rounding.h"

namespace sluice::vulkan {
namespace {

// A workgroup of a recurrence takes its rows one after another, so only fewer rows make it shorter.
// Lavapipe also ends a thread's loops after 65,535 turns in all.
constexpr size_t kMaxRecurrentRows = 128;
// The delta rule keeps a head of this size in registers.
constexpr size_t kRegisterHeadSize = 128;
// The addresses of the KV cache's blocks travel with a job.
constexpr size_t kMaxBlocksAtOnce = 256;

// Returns the addresses of `blocks`, for a job's tail.
std::vector<uint64_t> AddressesOf(OperationBuilder& operation, std::span<const Tensor> blocks) {
  constexpr size_t kMaxBlocks = 8192;
  if (blocks.size() > kMaxBlocks) {
    Fail(ErrorKind::kUsage,
         "the GPU's shaders take at most {} positions in sparse attention. Pass --device cpu.",
         kMaxBlocks * kKvBlockPositions);
  }
  std::vector<uint64_t> addresses;
  addresses.reserve(blocks.size());
  for (const Tensor& block : blocks) addresses.push_back(operation.Reads(block).data);
  return addresses;
}

void MakeSparse(OperationBuilder& operation, const SparseAttention& sparse, AttentionJob& job) {
  job.sparse = 1;
  job.window = operation.Reads(sparse.window);
  job.chosen = operation.Reads(sparse.chosen);
  job.sinks = operation.Reads(sparse.sinks).data;
  job.window_start = sparse.window_start;
  job.window_size = sparse.window_size;
  job.period = sparse.period;
  job.run = sparse.run;
  job.chosen_start = sparse.chosen_start;
  job.chosen_cols = Word(sparse.chosen.cols);
}

}  // namespace

void Kernels::ChooseKeys(const IndexerArgs& args) {
  args.CheckShapes();
  const size_t all_rows = args.chosen.rows, keys = args.KeysSeenBy(all_rows - 1);
  const size_t max_rows = std::max<size_t>(max_temporary_bytes() / sizeof(float) / keys, 1);
  const size_t heads = args.weights.cols, width = args.keys.front().cols;
  OperationBuilder operation = Builder();
  for (size_t first = 0; first < all_rows; first += max_rows) {
    const size_t rows = std::min(max_rows, all_rows - first);
    const Tensor scores = Temporary(rows, keys);
    IndexerJob job = {.query = operation.Reads(args.query.Rows(first, rows)),
                      .weights = operation.Reads(args.weights.Rows(first, rows)),
                      .scores = operation.Writes(scores),
                      .rows = Word(rows),
                      .heads = Word(heads),
                      .width = Word(width),
                      .key_stride = Word(args.keys.front().stride),
                      .period = Word(args.period),
                      .first_position = Word(args.first_position + first),
                      .chosen_cols = Word(args.chosen.cols)};
    const size_t floats = rows * RoundUp(keys, kPlainThreads) * width;
    operation.Add<IndexerJob, uint64_t>(
        Shader::kScoreKeys, job, rows * DivideUp(keys, kPlainThreads),
        {4 * floats, 6.0 * static_cast<double>(floats * RoundUp(heads, 32))},
        AddressesOf(operation, args.keys));
    operation.Queue();

    operation.Reads(scores);
    job.chosen = operation.Writes(args.chosen.Rows(first, rows));
    operation.Add(Shader::kChooseKeys, job, rows, {256 * rows * keys});
    operation.Queue();
  }
}

void Kernels::ShortConvolution(Tensor x, Tensor taps, Tensor history) {
  SLUICE_CHECK(history.rows + 1 == taps.rows && taps.cols == x.cols);
  OperationBuilder operation = Builder();
  for (size_t first = 0; first < x.rows; first += kMaxRecurrentRows) {
    const Tensor rows = x.Rows(first, std::min(kMaxRecurrentRows, x.rows - first));
    const ConvolutionJob job = {
        operation.Writes(rows), operation.Reads(taps), operation.Writes(history),
        Word(rows.rows),        Word(x.cols),          Word(history.rows)};
    operation.Add(Shader::kConvolution, job, DivideUp(x.cols, kPlainThreads),
                  {32 * taps.rows * rows.rows * x.cols});
    operation.Queue();
  }
}

void Kernels::DeltaRule(const DeltaRuleArgs& args) {
  args.CheckShapes();
  const size_t size = args.state.cols, cells = args.state.rows * size;
  if (size > kMaxDeltaSize) {
    Fail(ErrorKind::kUsage,
         "this model's attention heads are too large for the GPU's shaders. Pass --device cpu.");
  }
  const bool in_registers = size == kRegisterHeadSize && args.state.stride == size;
  const size_t step = kMaxRecurrentRows / DivideUp(size, kRegisterHeadSize);
  OperationBuilder operation = Builder();
  for (size_t first = 0; first < args.out.rows; first += step) {
    const size_t rows = std::min(step, args.out.rows - first);
    const auto input = [&](const Tensor& all) { return operation.Reads(all.Rows(first, rows)); };
    const DeltaJob job = {input(args.q),
                          input(args.k),
                          input(args.v),
                          input(args.decay),
                          input(args.beta),
                          operation.Writes(args.state),
                          operation.Writes(args.out.Rows(first, rows)),
                          operation.Reads(args.decay_bias).data,
                          operation.Reads(args.log_rate).data,
                          Word(rows),
                          Word(size),
                          args.lowest_decay.has_value(),
                          args.lowest_decay.value_or(0),
                          1 / std::sqrt(static_cast<float>(size))};
    operation.Add(
        in_registers ? Shader::kDeltaRule128 : Shader::kDeltaRule, job,
        args.beta.cols * DivideUp(size, kPlainThreads),
        {(in_registers ? 8 : 16 * rows) * cells, 40.0 * static_cast<double>(rows * cells)});
    operation.Queue();
  }
}

// Each head is a group by itself, whose columns of the cache are as in GQA.
void Kernels::FullAttention(const FullAttentionArgs& args) {
  std::vector<Tensor> blocks;
  for (size_t first = 0; first < args.positions; first += kKvBlockPositions)
    blocks.push_back(args.cache.Rows(first, kKvBlockPositions));
  Attend({.heads = args.heads,
          .absorbed = {.rows = args.query.rows},
          .query = args.query,
          .cache = blocks,
          .first_position = args.positions - 1,
          .scale = args.scale,
          .out = args.out,
          .groups = args.heads},
         /*causal=*/false);
}

// The workspace takes the sums of as many blocks and rows as fit, which are then merged.
void Kernels::Attend(const AttentionArgs& args, bool causal) {
  if (causal) args.CheckShapes();
  if (args.out.rows == 0) return;
  const size_t rank = args.out.cols / args.heads, heads = args.heads / args.groups;
  const size_t group_width = args.width() / args.groups;
  const auto blocks_seen = [&](size_t rows) {
    size_t longest = args.Length(causal ? rows - 1 : 0);
    for (size_t row = 0; args.sparse && row < rows; ++row)
      longest = std::max(longest, args.Length(row));
    return DivideUp(longest, kKvBlockPositions);
  };
  const size_t row_floats = args.heads * (rank + 2);
  const size_t fitting = max_temporary_bytes() / sizeof(float) / row_floats;
  // Enough rows go together to fill whole tiles of queries. One array of sums holds the merged
  // ones.
  const size_t min_rows = std::min(args.out.rows, DivideUp(4 * kTileQueries, heads));
  const size_t max_blocks = std::min(
      {std::max<size_t>(fitting / min_rows, 2) - 1, kMaxBlocksAtOnce, blocks_seen(args.out.rows)});
  const size_t max_rows = std::max<size_t>(fitting / (max_blocks + 1), 1);

  OperationBuilder operation = Builder();
  for (size_t row = 0; row < args.out.rows; row += max_rows) {
    const size_t rows = std::min(max_rows, args.out.rows - row), queries = rows * heads;
    const Tensor sums = Temporary(max_blocks + 1, rows * row_floats);
    const Tensor merged = sums.Rows(0, 1), parts = sums.Rows(1, max_blocks);
    for (size_t first = 0, end = blocks_seen(row + rows); first < end; first += max_blocks) {
      const size_t blocks = std::min(max_blocks, end - first);
      AttentionJob job = {.absorbed = args.absorbed.cols == 0
                                          ? View()
                                          : operation.Reads(args.absorbed.Rows(row, rows)),
                          .query = operation.Reads(args.query.Rows(row, rows)),
                          .parts = operation.Writes(parts).data,
                          .rows = Word(rows),
                          .groups = Word(args.groups),
                          .heads = Word(heads),
                          .rank = Word(rank),
                          .absorbed_width = Word(args.absorbed.cols / args.heads),
                          .query_width = Word(args.query.cols / args.heads),
                          .group_width = Word(group_width),
                          .cache_stride = Word(args.cache.empty() ? 0 : args.cache.front().stride),
                          .first_block = Word(first),
                          .blocks = Word(blocks),
                          .first_seen = Word(args.first_position + (causal ? row : 0) + 1),
                          .more_seen = causal,
                          .scale = args.scale};
      if (args.sparse) MakeSparse(operation, *args.sparse, job);
      const size_t query_tiles =
          args.sparse ? rows * DivideUp(heads, kTileQueries) : DivideUp(queries, kTileQueries);
      const size_t tiles = query_tiles * args.groups * blocks;
      const size_t tile_floats = kKvBlockPositions * (group_width + RoundUp(rank, kTileOutputs));
      operation.Add<AttentionJob, uint64_t>(
          args.sparse ? Shader::kSparseAttention : Shader::kAttention, job, tiles,
          {0, 6.0 * kTileQueries * static_cast<double>(tiles * tile_floats)},
          AddressesOf(operation, args.sparse ? args.cache : args.cache.subspan(first, blocks)));
      operation.Queue();

      operation.Reads(parts);
      job.merged = operation.Writes(merged).data;
      job.y = operation.Writes(args.out.Rows(row, rows));
      operation.Add(Shader::kMerge, job, queries * args.groups, {8 * blocks * rows * row_floats});
      operation.Queue();
    }
  }
}

}  // namespace sluice::vulkan
