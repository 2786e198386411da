// Causal attention on a paged KV cache, for one group of heads. Positions are taken in parts, each
// with a softmax of its own, and the parts are merged from first to last, so that a query's result
// does not depend on the batch. A query is one head of one row.

#include "backend/cuda/kernels/arithmetic.cuh"
#include "backend/cuda/kernels/block_table.cuh"
#include "backend/cuda/kernels/panel.cuh"

namespace sluice::cuda {
namespace {

constexpr uint32_t kPositions = kKvBlockPositions;
constexpr uint32_t kThreads = kPositions;
// On tensor cores a part has this many positions. Changing it changes the bits, as for a block.
constexpr uint32_t kSpanPositions = 16 * kPositions;

// The queries of some consecutive rows. At gives channel i of a query in the column order of the
// cache; in GQA it is zero over the value's columns.
struct Queries {
  Queries(const AttentionArgs& args, size_t first, size_t count)
      : absorbed(args.absorbed.Rows(first, count)),
        query(args.query.Rows(first, count)),
        out(args.out.Rows(first, count)),
        heads(args.heads),
        rank(args.out.cols / args.heads),
        width(args.width()),
        query_width(args.query.cols / args.heads),
        first_position(args.first_position + first),
        scale(args.scale),
        sparse(args.sparse.value_or(SparseAttention())) {}

  constexpr uint32_t count() const { return out.rows * heads; }
  constexpr uint32_t end_position() const { return first_position + out.rows; }
  constexpr uint32_t Length(uint32_t row) const { return sparse.Length(first_position + row); }
  // Returns how many of `limit` positions, from `first` on, the causal mask lets `row` see.
  constexpr uint32_t Seen(uint32_t row, uint32_t first, uint32_t limit) const {
    const uint32_t end = Length(row);
    return end <= first ? 0 : end - first < limit ? end - first : limit;
  }
  __device__ float At(uint32_t row, uint32_t head, uint32_t i) const {
    if (i < rank && absorbed.cols == 0) return 0;
    return i < rank ? absorbed.row(row)[head * rank + i]
                    : query.row(row)[(head + 1) * query_width - (width - i)];
  }

  Tensor absorbed, query, out;
  uint32_t heads, rank, width, query_width, first_position;
  float scale;
  SparseAttention sparse;  // By default it lists all positions.
};

// Consecutive blocks of the KV cache, whose addresses travel with the launch.
struct CacheBlocks {
  static constexpr uint32_t kMax = 256;

  CacheBlocks(std::span<const Tensor> cache, size_t first, size_t count)
      : stride(cache.front().stride) {
    SLUICE_CHECK(count <= kMax);
    for (size_t i = 0; i < count; ++i) data[i] = cache[first + i].data;
  }

  __device__ float At(uint32_t position, uint32_t i) const {
    return __ldg(data[position / kPositions] + position % kPositions * stride + i);
  }

  uint32_t stride;
  const float* data[kMax];
};

// RowsOf gives the rows of this thread block's part, of which the query in `row` sees `seen`, as a
// function from a row and a column to their float. All threads must call it.
__device__ auto RowsOf(const CacheBlocks& cache, const Queries&, uint32_t, uint32_t, uint32_t) {
  return [&cache](uint32_t s, uint32_t i) { return cache.At(blockIdx.y * kPositions + s, i); };
}

__device__ auto RowsOf(const BlockTable& table, const Queries& queries, uint32_t row,
                       uint32_t first, uint32_t seen) {
  __shared__ const float* listed[kPositions];
  if (threadIdx.x < seen) {
    listed[threadIdx.x] =
        queries.sparse.Row(queries.first_position + row, first + threadIdx.x, table, table.stride);
  }
  __syncthreads();
  return [rows = listed](uint32_t s, uint32_t i) { return __ldg(rows[s] + i); };
}

struct Softmax {
  float highest;  // The score whose exponential counts as 1.
  float total;
};

// For each part and query, weighted sums that are not yet divided by their total.
struct Parts {
  // The first part, how many there are, and the positions in each.
  uint32_t first, count, positions;
  Softmax* softmaxes;  // [parts, queries]
  float* values;       // [parts, queries, rank]
};

// Merges `parts` into the outputs in order. Until a row's last part, its output holds the sums so
// far, and `merged` their softmax.
__global__ void MergeKernel(const __grid_constant__ Queries queries, Parts parts,
                            const Softmax* before, Softmax* merged) {
  const uint32_t query = blockIdx.x, row = query / queries.heads;
  const uint32_t i = blockIdx.y * kThreads + threadIdx.x;
  const uint32_t seen = DivideUp(queries.Length(row), parts.positions);
  if (i >= queries.rank || seen <= parts.first) return;
  float& out = queries.out.row(row)[query % queries.heads * queries.rank + i];
  const auto at = [&](uint32_t part) { return size_t{part} * queries.count() + query; };

  const bool fresh = parts.first == 0;
  Softmax all = fresh ? parts.softmaxes[query] : before[query];
  float value = fresh ? parts.values[at(0) * queries.rank + i] : out;
  const uint32_t count = min(parts.count, seen - parts.first);
#pragma unroll 4
  for (uint32_t part = fresh ? 1 : 0; part < count; ++part) {
    const Softmax next = parts.softmaxes[at(part)];
    const float highest = fmaxf(all.highest, next.highest);
    const float keep = Exp((all.highest - highest) * queries.scale);
    const float take = Exp((next.highest - highest) * queries.scale);
    all = {highest, fmaf(next.total, take, all.total * keep)};
    value = fmaf(parts.values[at(part) * queries.rank + i], take, value * keep);
  }
  float total = all.total;
  if (const float* sinks = queries.sparse.sinks.data; sinks != nullptr)
    total += Exp(fmaf(-all.highest, queries.scale, sinks[query % queries.heads]));
  out = parts.first + count == seen ? value * (1 / total) : value;
  if (i == 0) merged[query] = all;
}

// Keeps each query's running softmax between launches of MergeKernel.
class Merger {
 public:
  static constexpr size_t kQueryBytes = 2 * sizeof(Softmax);

  Merger(Arena& arena, const Queries& queries)
      : queries_(queries),
        before_(arena.Take<Softmax>(queries.count())),
        merged_(arena.Take<Softmax>(queries.count())) {}

  void Add(const Queue& queue, const Parts& parts) {
    const dim3 blocks(queries_.count(), DivideUp(queries_.rank, kThreads));
    Launch(queue, MergeKernel, {blocks, kThreads}, queries_, parts, before_, merged_);
    std::swap(before_, merged_);
  }

 private:
  const Queries& queries_;
  Softmax *before_, *merged_;
};

// In float32 a part is one block of the KV cache, as on the CPU. A block of threads takes it for
// this many heads.
constexpr uint32_t kHeads = 8;
using HeadFloats = float[kHeads];

// Each thread scores one position. The cache's rows reach it through shared memory, a slab of
// columns at a time.
template <typename Rows>
__device__ void Score(const Queries& queries, const Rows& rows, uint32_t row, uint32_t seen,
                      HeadFloats& scores) {
  constexpr uint32_t kSlab = 64;
  __shared__ float keys[kPositions][kSlab + 1];
  __shared__ __align__(16) HeadFloats factors[kSlab];
  const uint32_t own = threadIdx.x % kSlab;
  for (uint32_t first = 0; first < queries.width; first += kSlab) {
    const uint32_t count = min(kSlab, queries.width - first);
    if (own < count) {
#pragma unroll 16
      for (uint32_t s = threadIdx.x / kSlab; s < seen; s += kThreads / kSlab) {
        keys[s][own] = rows(s, first + own);
      }
#pragma unroll
      for (uint32_t h = threadIdx.x / kSlab; h < kHeads; h += kThreads / kSlab) {
        factors[own][h] =
            queries.At(row, min(blockIdx.x * kHeads + h, queries.heads - 1), first + own);
      }
    }
    __syncthreads();
    if (threadIdx.x < seen) {
#pragma unroll 8
      for (uint32_t i = 0; i < count; ++i) {
#pragma unroll
        for (uint32_t h = 0; h < kHeads; ++h) {
          scores[h] = fmaf(keys[threadIdx.x][i], factors[i][h], scores[h]);
        }
      }
    }
    __syncthreads();
  }
}

// Computes one part's softmax and weighted values. Block x is the heads, y the part and z the row.
template <typename Cache>
__global__ void __launch_bounds__(kThreads)
    AttendKernel(const __grid_constant__ Queries queries, const __grid_constant__ Cache cache,
                 Parts parts) {
  const uint32_t row = blockIdx.z, own = threadIdx.x;
  const uint32_t start = (parts.first + blockIdx.y) * kPositions;
  const uint32_t seen = queries.Seen(row, start, kPositions);
  if (seen == 0) return;
  const auto rows = RowsOf(cache, queries, row, start, seen);
  const uint32_t heads = min(kHeads, queries.heads - blockIdx.x * kHeads);
  const size_t first_query =
      size_t{blockIdx.y} * queries.count() + row * queries.heads + blockIdx.x * kHeads;

  __shared__ __align__(16) HeadFloats weights[kPositions];
  __shared__ HeadFloats highest;
  HeadFloats scores = {};
  Score(queries, rows, row, seen, scores);
  for (uint32_t h = 0; h < kHeads; ++h) weights[own][h] = scores[h];
  __syncthreads();
  if (own < kHeads) {
    float most = weights[0][own];
    for (uint32_t s = 1; s < seen; ++s) most = fmaxf(most, weights[s][own]);
    highest[own] = most;
  }
  __syncthreads();
  for (uint32_t h = 0; h < kHeads; ++h)
    weights[own][h] = Exp((scores[h] - highest[h]) * queries.scale);
  __syncthreads();
  if (own < heads) {
    float total = 0;
    for (uint32_t s = 0; s < seen; ++s) total += weights[s][own];
    parts.softmaxes[first_query + own] = {highest[own], total};
  }

  constexpr uint32_t kCols = 4;
  for (uint32_t first = own; first < queries.rank; first += kCols * kThreads) {
    HeadFloats values[kCols] = {};
#pragma unroll 8
    for (uint32_t s = 0; s < seen; ++s) {
#pragma unroll
      for (uint32_t c = 0; c < kCols; ++c) {
        const float value = rows(s, min(first + c * kThreads, queries.rank - 1));
#pragma unroll
        for (uint32_t h = 0; h < kHeads; ++h)
          values[c][h] = fmaf(value, weights[s][h], values[c][h]);
      }
    }
#pragma unroll
    for (uint32_t at = 0; at < kCols * kHeads; ++at) {
      const uint32_t h = at % kHeads, i = first + at / kHeads * kThreads;
      if (h < heads && i < queries.rank) {
        parts.values[(first_query + h) * queries.rank + i] = values[at / kHeads][h];
      }
    }
  }
}

size_t PartBytes(size_t rank) { return sizeof(Softmax) + rank * sizeof(float); }

// Returns how many items of `bytes` the workspace holds besides `other_bytes`, and at least 1.
size_t Fitting(const Queue& queue, size_t bytes, size_t other_bytes = 0) {
  const size_t taken = other_bytes + 16 * Arena::kAlignment;
  return std::max<size_t>(
      (queue.workspace.size() - std::min(queue.workspace.size(), taken)) / bytes, 1);
}

void AttendInFloat32(const Queue& queue, const AttentionArgs& args) {
  const size_t rank = args.out.cols / args.heads;
  const auto blocks_of = [&](size_t first, size_t rows) {
    size_t longest = 0;
    for (size_t i = first; i < first + rows; ++i) longest = std::max(longest, args.Length(i));
    return DivideUp(longest, kPositions);
  };
  const auto listed = args.sparse ? args.cache : std::span<const Tensor>();
  Arena beside_table(queue);
  const BlockTable table(queue, beside_table, listed);
  const size_t fitting = Fitting(queue, args.heads * (PartBytes(rank) + Merger::kQueryBytes),
                                 BlockTable::Bytes(listed));
  const size_t max_parts =
      std::min({fitting, size_t{CacheBlocks::kMax}, blocks_of(0, args.out.rows)});
  const size_t max_rows = std::min<size_t>(fitting / max_parts, UINT16_MAX);
  for (size_t row = 0; row < args.out.rows; row += max_rows) {
    const Queries queries(args, row, std::min(max_rows, args.out.rows - row));
    Arena arena = beside_table;
    Merger merger(arena, queries);
    Parts parts = {.positions = kPositions,
                   .softmaxes = arena.Take<Softmax>(max_parts * queries.count()),
                   .values = arena.Take<float>(max_parts * queries.count() * rank)};
    const size_t blocks = blocks_of(row, queries.out.rows);
    for (; parts.first < blocks; parts.first += parts.count) {
      parts.count = std::min(max_parts, blocks - parts.first);
      const dim3 grid(DivideUp(args.heads, kHeads), parts.count, queries.out.rows);
      if (args.sparse) {
        Launch(queue, AttendKernel<BlockTable>, {grid, kThreads}, queries, table, parts);
      } else {
        Launch(queue, AttendKernel<CacheBlocks>, {grid, kThreads}, queries,
               CacheBlocks(args.cache, parts.first, parts.count), parts);
      }
      merger.Add(queue, parts);
    }
  }
}

// A warp turns one query's scores into BF16 softmax weights. A masked position weighs 0 and changes
// no sum, so the other rows of the batch do not matter.
__global__ void WeighKernel(const __grid_constant__ Queries queries, Tensor scores, Parts parts,
                            Panel weights) {
  const uint32_t query = (blockIdx.x * kThreads + threadIdx.x) / kWarpThreads;
  if (query >= queries.count()) return;
  const uint32_t lane = threadIdx.x % kWarpThreads;
  const uint32_t seen =
      queries.Seen(query / queries.heads, parts.first * kSpanPositions, kSpanPositions);
  constexpr uint32_t kChunk = Panel::kChunkCols, kChunks = kSpanPositions / kWarpThreads / kChunk;
  const auto col = [&](uint32_t chunk) { return (chunk * kWarpThreads + lane) * kChunk; };

  float own[kChunks][kChunk];
  float highest = -INFINITY, total = 0;
#pragma unroll
  for (uint32_t i = 0; i < kChunks * kChunk; ++i) {
    const uint32_t at = col(i / kChunk) + i % kChunk;
    highest =
        fmaxf(highest, own[i / kChunk][i % kChunk] = at < seen ? scores.row(query)[at] : -INFINITY);
  }
  for (uint32_t gap = 1; gap < kWarpThreads; gap *= 2) {
    highest = fmaxf(highest, __shfl_xor_sync(kWholeWarp, highest, gap));
  }
#pragma unroll
  for (uint32_t chunk = 0; chunk < kChunks; ++chunk) {
    if (col(chunk) >= weights.chunks_across() * kChunk) break;
#pragma unroll
    for (uint32_t i = 0; i < kChunk; ++i) {
      const float weight = __expf((own[chunk][i] - highest) * queries.scale);
      total += own[chunk][i] =
          col(chunk) + i < seen ? __bfloat162float(__float2bfloat16(weight)) : 0;
    }
    StoreChunk(weights, query, col(chunk), own[chunk]);
  }
  for (uint32_t gap = 1; gap < kWarpThreads; gap *= 2)
    total += __shfl_xor_sync(kWholeWarp, total, gap);
  if (lane == 0) parts.softmaxes[query] = {highest, total};
}

void MultiplyPanels(const Queue& queue, const Panel& in, const Panel& weights, Tensor out) {
  const PanelMatMul matmul = {weights, in, {.out = out}};
  MultiplyOnTensorCores(queue, {&matmul, 1});
}

// All heads of the group share the cache, so a part's scores are one matmul and its values another.
void AttendToSpans(const Queue& queue, const Queries& queries, std::span<const Tensor> all_blocks) {
  const uint32_t count = queries.count();
  Arena arena(queue);
  Merger merger(arena, queries);
  const Panel rounded = Panel::In(arena, count, queries.width, Panel::kTileRows);
  Fill(queue, rounded, [queries] __device__(uint32_t query, uint32_t i) {
    return queries.At(query / queries.heads, query % queries.heads, i);
  });
  Parts parts = {0, 1, kSpanPositions, arena.Take<Softmax>(count),
                 arena.Take<float>(size_t{count} * queries.rank)};
  for (uint32_t first = 0; first < queries.end_position(); first += kSpanPositions, ++parts.first) {
    const uint32_t positions = std::min(kSpanPositions, queries.end_position() - first);
    const CacheBlocks cache(all_blocks, first / kPositions, DivideUp(positions, kPositions));
    Arena rest = arena;
    const Panel keys = Panel::In(rest, positions, queries.width, Panel::kWeightRows);
    const Panel values = Panel::In(rest, queries.rank, positions, Panel::kWeightRows);
    const Panel weights = Panel::In(rest, count, positions, Panel::kTileRows);
    const size_t stride = RoundUp(positions, Panel::kChunkCols);
    const Tensor scores = {rest.Take<float>(count * stride), count, positions, stride};

    Fill(queue, keys, [cache] __device__(uint32_t s, uint32_t i) { return cache.At(s, i); });
    Fill(queue, values, [cache] __device__(uint32_t i, uint32_t s) { return cache.At(s, i); });
    MultiplyPanels(queue, rounded, keys, scores);
    Launch(queue, WeighKernel, {DivideUp(count, kThreads / kWarpThreads), kThreads}, queries,
           scores, parts, weights);
    MultiplyPanels(queue, weights, values, {parts.values, count, queries.rank, queries.rank});
    merger.Add(queue, parts);
  }
}

void AttendOnTensorCores(const Queue& queue, const AttentionArgs& args) {
  const size_t rank = args.out.cols / args.heads, width = args.cache.front().cols;
  const size_t panel_bytes = Panel::Bytes(1, width, 1) + Panel::Bytes(1, kSpanPositions, 1);
  const size_t query_bytes =
      panel_bytes + kSpanPositions * sizeof(float) + PartBytes(rank) + Merger::kQueryBytes;
  const size_t other_bytes = Panel::Bytes(kSpanPositions, width, Panel::kWeightRows) +
                             Panel::Bytes(rank, kSpanPositions, Panel::kWeightRows) +
                             Panel::kTileRows * panel_bytes;
  const size_t fitting = Fitting(queue, args.heads * query_bytes, other_bytes);
  const size_t max_rows = DivideUp(args.out.rows, DivideUp(args.out.rows, fitting));
  for (size_t row = 0; row < args.out.rows; row += max_rows) {
    AttendToSpans(queue, Queries(args, row, std::min(max_rows, args.out.rows - row)), args.cache);
  }
}

}  // namespace

void Attention(const Queue& queue, const AttentionArgs& args) {
  args.CheckShapes();
  if (args.out.rows == 0) return;
  args.precision == Precision::kBf16 && !args.sparse ? AttendOnTensorCores(queue, args)
                                                     : AttendInFloat32(queue, args);
}

}  // namespace sluice::cuda
