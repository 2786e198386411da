// Backend::ChooseKeys: one kernel scores the keys in the CPU's order, and another takes the best of
// each row's scores.

#include "backend/cuda/kernels/block_table.cuh"

namespace sluice::cuda {
namespace {

constexpr uint32_t kScoreThreads = 128, kChooseThreads = 1024;

struct IndexerJob {
  Tensor query, weights, scores, chosen;
  BlockTable keys;
  uint32_t width, period, first_position;

  constexpr uint32_t KeysSeenBy(uint32_t row) const { return (first_position + row + 1) / period; }
};

// Block x is the row, and y a range of the keys. Each thread scores one key, for kHeads heads at a
// time. The keys reach it through shared memory, a slab of columns at a time.
template <uint32_t kHeads>
__global__ void __launch_bounds__(kScoreThreads)
    ScoreKeysKernel(const __grid_constant__ IndexerJob job) {
  constexpr uint32_t kSlab = 32, kWarps = kScoreThreads / kSlab;
  __shared__ const float* rows[kScoreThreads];
  __shared__ float keys[kScoreThreads][kSlab + 1];
  __shared__ __align__(16) float factors[kSlab][kHeads + 4];
  const uint32_t row = blockIdx.x, seen = job.KeysSeenBy(row), heads = job.weights.cols;
  if (blockIdx.y * kScoreThreads >= seen) return;
  const uint32_t key = blockIdx.y * kScoreThreads + threadIdx.x;
  const KvPlace place = PlaceOfEntry(min(key, seen - 1), job.period);
  rows[threadIdx.x] = job.keys(place.block) + place.row * job.keys.stride;

  float score = 0;
  for (uint32_t first_head = 0; first_head < heads; first_head += kHeads) {
    float dots[kHeads] = {};
    for (uint32_t first = 0; first < job.width; first += kSlab) {
      const uint32_t own = threadIdx.x % kSlab, col = min(first + own, job.width - 1);
      __syncthreads();
#pragma unroll 16
      for (uint32_t s = threadIdx.x / kSlab; s < kScoreThreads; s += kWarps)
        keys[s][own] = __ldg(rows[s] + col);
      for (uint32_t h = threadIdx.x / kSlab; h < kHeads; h += kWarps)
        factors[own][h] = job.query.row(row)[min(first_head + h, heads - 1) * job.width + col];
      __syncthreads();
      const uint32_t count = min(kSlab, job.width - first);
#pragma unroll 4
      for (uint32_t i = 0; i < count; ++i) {
#pragma unroll
        for (uint32_t h = 0; h < kHeads; ++h)
          dots[h] = fmaf(keys[threadIdx.x][i], factors[i][h], dots[h]);
      }
    }
#pragma unroll
    for (uint32_t h = 0; h < kHeads; ++h) {
      if (first_head + h < heads)
        score = fmaf(job.weights.row(row)[first_head + h], dots[h] > 0 ? dots[h] : 0, score);
    }
  }
  if (key < seen) job.scores.row(row)[key] = score;
}

// A block takes one row. It finds the lowest chosen score a byte at a time, and then each warp
// lists the chosen keys of its own range.
__global__ void __launch_bounds__(kChooseThreads)
    ChooseKernel(const __grid_constant__ IndexerJob job) {
  constexpr uint32_t kWarps = kChooseThreads / kWarpThreads;
  __shared__ uint32_t counts[256], above[kWarps], equal[kWarps];
  const uint32_t seen = job.KeysSeenBy(blockIdx.x);
  const float* scores = job.scores.row(blockIdx.x);
  const auto rank = [&](uint32_t key) { return RankOfScore(__float_as_uint(scores[key])); };
  uint32_t lowest = 0, known_bits = 0, ties = job.chosen.cols;
  for (int shift = 24; shift >= 0; shift -= 8) {
    __syncthreads();
    if (threadIdx.x < 256) counts[threadIdx.x] = 0;
    __syncthreads();
#pragma unroll 4
    for (uint32_t key = threadIdx.x; key < seen; key += kChooseThreads) {
      if ((rank(key) & known_bits) == lowest) atomicAdd(&counts[rank(key) >> shift & 0xff], 1);
    }
    __syncthreads();
    uint32_t digit = 255;
    for (; counts[digit] < ties; --digit) ties -= counts[digit];
    lowest |= digit << shift;
    known_bits |= 0xffu << shift;
  }

  const uint32_t warp = threadIdx.x / kWarpThreads, lane = threadIdx.x % kWarpThreads;
  const uint32_t range = RoundUp(DivideUp(seen, kWarps), kWarpThreads);
  // Calls fn(key, the lanes above `lowest`, the lanes equal to it) along the warp's range.
  const auto sweep = [&](const auto& fn) {
    for (uint32_t first = warp * range; first < min((warp + 1) * range, seen);
         first += kWarpThreads) {
      const uint32_t key = first + lane, own = rank(min(key, seen - 1));
      fn(key, __ballot_sync(kWholeWarp, key < seen && own > lowest),
         __ballot_sync(kWholeWarp, key < seen && own == lowest));
    }
  };
  uint32_t higher = 0, tied = 0;
  sweep([&](uint32_t, uint32_t over, uint32_t same) {
    higher += __popc(over), tied += __popc(same);
  });
  if (lane == 0) above[warp] = higher, equal[warp] = tied;
  __syncthreads();
  higher = tied = 0;
  for (uint32_t i = 0; i < warp; ++i) higher += above[i], tied += equal[i];
  sweep([&](uint32_t key, uint32_t over, uint32_t same) {
    const uint32_t earlier = (1u << lane) - 1, tied_before = tied + __popc(same & earlier);
    if ((over >> lane & 1) != 0 || ((same >> lane & 1) != 0 && tied_before < ties)) {
      job.chosen.row(blockIdx.x)[higher + __popc(over & earlier) + min(tied_before, ties)] =
          static_cast<float>(key);
    }
    higher += __popc(over), tied += __popc(same);
  });
}

}  // namespace

void ChooseKeys(const Queue& queue, const IndexerArgs& args) {
  args.CheckShapes();
  Arena arena(queue);
  const BlockTable table(queue, arena, args.keys);
  const size_t all_rows = args.chosen.rows, keys = args.KeysSeenBy(all_rows - 1);
  const size_t room = RoundDown(arena.left_bytes(), Arena::kAlignment) / sizeof(float);
  const size_t max_rows = std::clamp<size_t>(room / keys, 1, all_rows);
  float* const scores = arena.Take<float>(max_rows * keys);
  for (size_t first = 0; first < all_rows; first += max_rows) {
    const size_t rows = std::min(max_rows, all_rows - first);
    const IndexerJob job = {args.query.Rows(first, rows),
                            args.weights.Rows(first, rows),
                            {scores, rows, keys, keys},
                            args.chosen.Rows(first, rows),
                            table,
                            static_cast<uint32_t>(args.keys.front().cols),
                            static_cast<uint32_t>(args.period),
                            static_cast<uint32_t>(args.first_position + first)};
    Launch(queue, args.weights.cols > 8 ? ScoreKeysKernel<32> : ScoreKeysKernel<4>,
           {dim3(rows, DivideUp(keys, kScoreThreads)), kScoreThreads}, job);
    Launch(queue, ChooseKernel, {rows, kChooseThreads}, job);
  }
}

}  // namespace sluice::cuda
