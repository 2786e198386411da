#include "backend/cpu/attention.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "backend/cpu/flush_subnormals.h"
#include "base/rounding.h"

namespace sluice::cpu {
namespace {

// Between two merges, each thread takes about so many blocks of the KV cache.
constexpr size_t kBlocksBetweenMerges = 4;

// Cuts tensors with the same number of columns from some memory.
class Cutter {
 public:
  Cutter(float* memory, size_t cols) : next_(memory), cols_(cols) {}

  static size_t SumsRows(size_t channels) { return channels + 2; }

  Tensor Take(size_t rows) {
    return {std::exchange(next_, next_ + rows * cols_), rows, cols_, cols_};
  }
  SoftmaxSums TakeSums(size_t channels) { return {Take(1).data, Take(1).data, Take(channels)}; }

 private:
  float* next_;
  size_t cols_;
};

// The queries that a kernel takes at once, all of one group of heads.
struct QueryTile {
  const AttentionArgs& args;
  Queries own;
  size_t cols;  // Their number, rounded up to whole vectors.

  size_t count() const { return own.rows * own.heads; }
  size_t rank() const { return args.out.cols / args.heads; }
  size_t absorbed_width() const { return args.absorbed.cols / args.heads; }
  size_t key_width() const { return absorbed_width() + args.width() - rank(); }
  size_t length() const { return args.Length(own.first_row + own.rows - 1); }
  size_t blocks() const { return DivideUp(length(), kKvBlockPositions); }
  // The temporary floats that AttendTo needs.
  size_t block_floats() const {
    return kKvBlockPositions * (cols + (args.sparse ? args.width() : 0));
  }
  size_t RowOf(size_t query) const { return own.first_row + query / own.heads; }
  size_t HeadOf(size_t query) const { return own.first_head + query % own.heads; }

  // Writes the queries to `to` as [key channels, queries].
  void Transpose(const Tensor& to) const {
    const size_t absorbed = absorbed_width(), query_width = args.query.cols / args.heads;
    if (count() < cols) std::fill_n(to.data, to.rows * cols, 0.0f);
    for (size_t q = 0; q < count(); ++q) {
      const float* latent = args.absorbed.row(RowOf(q)) + HeadOf(q) * absorbed;
      const float* end = args.query.row(RowOf(q)) + (HeadOf(q) + 1) * query_width;
      for (size_t i = 0; i < absorbed; ++i) to.row(i)[q] = latent[i];
      for (size_t i = absorbed; i < to.rows; ++i) to.row(i)[q] = *(end - (to.rows - i));
    }
  }

  // Computes the sums of one block. Sparse attention first gathers the block's rows.
  void AttendTo(size_t block, const Kernels& kernels, const Tensor& queries, float* temporary,
                const SoftmaxSums& to) const {
    const size_t first = block * kKvBlockPositions, width = args.width();
    const size_t seen = std::min(kKvBlockPositions, length() - first);
    const Tensor scores = {temporary, kKvBlockPositions, cols, cols};
    const Tensor rows = args.sparse ? Tensor{scores.row(scores.rows), seen, width, width}
                                    : args.cache[block].Rows(0, seen);
    const auto block_of = [&](size_t number) { return args.cache[number].data; };
    const size_t stride = args.cache.empty() ? 0 : args.cache.front().stride;
    for (size_t i = 0; args.sparse && i < seen; ++i) {
      std::copy_n(
          args.sparse->Row(args.first_position + own.first_row, first + i, block_of, stride), width,
          rows.row(i));
    }
    kernels.attend_to_block(rows, block + 1 == blocks(), args.scale, own, queries, scores, to);
  }

  // Writes the outputs from `first_channel` on, which are `sums` divided by their totals.
  void Store(const Kernels& kernels, const SoftmaxSums& sums, size_t first_channel) const {
    const float* sinks = args.sparse ? args.sparse->sinks.data : nullptr;
    for (size_t q = 0; q < count(); ++q) {
      float* out = args.out.row(RowOf(q)) + HeadOf(q) * rank() + first_channel;
      float total = sums.total[q];
      if (sinks != nullptr)
        total += kernels.sink_weight(sinks[HeadOf(q)], sums.highest[q], args.scale);
      const float factor = 1 / total;
      for (size_t i = 0; i < sums.values.rows; ++i) out[i] = sums.values.row(i)[q] * factor;
    }
  }
};

// Cuts the queries into tiles of at most `max_queries`, none of which crosses a block of the cache.
// In sparse attention each row sees other positions, and so has its own tiles.
std::vector<QueryTile> CutQueries(std::span<const AttentionArgs> groups, size_t max_queries,
                                  size_t lanes) {
  const AttentionArgs& shape = groups.front();
  std::vector<QueryTile> tiles;
  for (size_t row = 0, rows = 0; row < shape.out.rows; row += rows) {
    const size_t in_block = kKvBlockPositions - (shape.first_position + row) % kKvBlockPositions;
    rows = std::min({max_queries / shape.heads, in_block, shape.out.rows - row});
    rows = shape.sparse ? 1 : std::max<size_t>(rows, 1);
    for (size_t head = 0; head < shape.heads; head += max_queries) {
      const Queries own = {row, rows, head, std::min(max_queries, shape.heads - head)};
      for (const AttentionArgs& group : groups)
        tiles.push_back({group, own, RoundUp(rows * own.heads, lanes)});
    }
  }
  return tiles;
}

size_t MostBlocks(std::span<const QueryTile> tiles) {
  return std::ranges::max_element(tiles, {}, &QueryTile::blocks)->blocks();
}

// Takes one tile through all its positions.
void AttendAlone(const QueryTile& tile, const Kernels& kernels, Workspace& workspace) {
  const size_t rows = tile.key_width() + 2 * Cutter::SumsRows(tile.rank());
  float* const temporary = workspace.Floats(tile.block_floats() + rows * tile.cols);
  Cutter cutter(temporary + tile.block_floats(), tile.cols);
  const Tensor queries = cutter.Take(tile.key_width());
  const SoftmaxSums all = cutter.TakeSums(tile.rank()), next = cutter.TakeSums(tile.rank());
  tile.Transpose(queries);
  for (size_t block = 0; block < tile.blocks(); ++block) {
    tile.AttendTo(block, kernels, queries, temporary, block == 0 ? all : next);
    if (block > 0) kernels.merge_sums(next, tile.args.scale, all);
  }
  tile.Store(kernels, all, 0);
}

// Attention for fewer tiles than threads. It goes in rounds: the threads take some blocks of the
// cache each, and then merge those in order, each thread for its own slice of the channels. That is
// the arithmetic of AttendAlone.
class SplitAttention {
 public:
  SplitAttention(std::span<const QueryTile> tiles, const Kernels& kernels, ThreadPool& pool,
                 Workspace& shared)
      : tiles_(tiles),
        kernels_(kernels),
        pool_(pool),
        rank_(tiles.front().rank()),
        round_blocks_(std::min(DivideUp(kBlocksBetweenMerges * pool.size(), tiles.size()),
                               MostBlocks(tiles))),
        slice_channels_(DivideUp(rank_, DivideUp(pool.size(), tiles.size()))),
        slices_(DivideUp(rank_, slice_channels_)) {
    const size_t rows = tiles.front().key_width() + round_blocks_ * Cutter::SumsRows(rank_) +
                        slices_ * Cutter::SumsRows(slice_channels_);
    size_t cols = 0;
    for (const QueryTile& tile : tiles) cols += tile.cols;
    float* memory = shared.Floats(rows * cols);
    for (const QueryTile& tile : tiles) {
      Cutter cutter(std::exchange(memory, memory + rows * tile.cols), tile.cols);
      Sums& sums = sums_.emplace_back(Sums{cutter.Take(tile.key_width())});
      for (size_t i = 0; i < round_blocks_; ++i) sums.blocks.push_back(cutter.TakeSums(rank_));
      for (size_t first = 0; first < rank_; first += slice_channels_)
        sums.slices.push_back(cutter.TakeSums(std::min(slice_channels_, rank_ - first)));
    }
  }

  void Run(std::span<Workspace> workspaces) {
    ForEachTile(1, [&](size_t t, size_t, size_t) { tiles_[t].Transpose(sums_[t].queries); });
    for (size_t first = 0; first < MostBlocks(tiles_); first += round_blocks_) {
      ForEachTile(round_blocks_, [&](size_t t, size_t i, size_t worker) {
        const QueryTile& tile = tiles_[t];
        if (first + i >= tile.blocks()) return;
        tile.AttendTo(first + i, kernels_, sums_[t].queries,
                      workspaces[worker].Floats(tile.block_floats()), sums_[t].blocks[i]);
      });
      ForEachTile(slices_, [&](size_t t, size_t slice, size_t) { MergeRound(t, slice, first); });
    }
  }

 private:
  struct Sums {
    Tensor queries;
    std::vector<SoftmaxSums> blocks;  // Those of each block in the present round.
    std::vector<SoftmaxSums> slices;  // Those of all blocks that were merged so far.
  };

  // Calls fn(tile, i, worker) for each tile and each i below `count`.
  template <typename Fn>
  void ForEachTile(size_t count, const Fn& fn) {
    pool_.Run(count * tiles_.size(), [&](size_t index, size_t worker) {
      const FlushSubnormals flush;
      fn(index % tiles_.size(), index / tiles_.size(), worker);
    });
  }

  void MergeRound(size_t t, size_t slice, size_t first_block) const {
    const QueryTile& tile = tiles_[t];
    const SoftmaxSums& all = sums_[t].slices[slice];
    const size_t end = std::min(first_block + round_blocks_, tile.blocks());
    for (size_t block = first_block; block < end; ++block) {
      SoftmaxSums next = sums_[t].blocks[block - first_block];
      next.values = next.values.Rows(slice * slice_channels_, all.values.rows);
      if (block == 0) {
        std::copy_n(next.highest, tile.cols, all.highest);
        std::copy_n(next.total, tile.cols, all.total);
        std::copy_n(next.values.data, next.values.rows * tile.cols, all.values.data);
      } else {
        kernels_.merge_sums(next, tile.args.scale, all);
      }
      if (block + 1 == tile.blocks()) tile.Store(kernels_, all, slice * slice_channels_);
    }
  }

  std::span<const QueryTile> tiles_;
  const Kernels& kernels_;
  ThreadPool& pool_;
  size_t rank_, round_blocks_, slice_channels_, slices_;
  std::vector<Sums> sums_;  // One for each tile.
};

}  // namespace

void AttentionInParallel(const AttentionArgs& args, const Kernels& kernels, ThreadPool& pool,
                         Workspace& shared, std::span<Workspace> workspaces) {
  args.CheckShapes();
  if (args.out.rows == 0) return;
  std::vector<std::vector<Tensor>> blocks(args.groups);
  std::vector<AttentionArgs> groups(args.groups);
  for (size_t g = 0; g < args.groups; ++g) groups[g] = args.Group(g, blocks[g]);
  // Three vectors of queries fill the registers.
  const std::vector<QueryTile> wide = CutQueries(groups, 3 * kernels.lanes, kernels.lanes);
  const bool few = wide.size() < pool.size();
  if (few && MostBlocks(wide) > 2)
    return SplitAttention(wide, kernels, pool, shared).Run(workspaces);
  const std::vector<QueryTile> tiles =
      few ? CutQueries(groups, kernels.lanes, kernels.lanes) : wide;
  pool.Run(tiles.size(), [&](size_t index, size_t worker) {
    const FlushSubnormals flush;
    AttendAlone(tiles[index], kernels, workspaces[worker]);
  });
}

}  // namespace sluice::cpu
