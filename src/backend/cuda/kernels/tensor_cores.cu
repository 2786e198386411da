// BF16 matmuls of two panels on tensor cores, with float32 sums. Tiles lie in the workspace as they
// will in shared memory, so loading one is a plain copy.

#include "backend/cuda/kernels/fragments.cuh"
#include "backend/cuda/kernels/panel.cuh"

namespace sluice::cuda {
namespace {

struct TensorJob {
  Panel in, weights;
  Tensor out;
  bool paired;  // The output's rows are aligned for stores of two.
};

// Which tiles of inputs and of weights a thread block takes. Neighbouring blocks, which run
// together, share their weights.
struct TilePlace {
  __device__ TilePlace(const TensorJob& job, uint32_t block)
      : in(block % DivideUp(job.in.rows, Panel::kTileRows)),
        weights(block / DivideUp(job.in.rows, Panel::kTileRows)) {}

  uint32_t in, weights;
};

// Stores a warp's 16 by 8 sums, of which a thread holds two neighbours in each of two rows.
__device__ void StoreSums(const TensorJob& job, uint32_t first_row, uint32_t first_col,
                          const float* sums) {
  const uint32_t lane = threadIdx.x % kWarpThreads, col = first_col + lane % 4 * 2;
#pragma unroll
  for (uint32_t i = 0; i < 2; ++i) {
    const uint32_t row = first_row + lane / 4 + 8 * i;
    if (row >= job.out.rows || col >= job.out.cols) continue;
    float* to = job.out.row(row) + col;
    if (job.paired) {
      *reinterpret_cast<float2*>(to) = {sums[2 * i], sums[2 * i + 1]};
    } else {
      to[0] = sums[2 * i];
      if (col + 1 < job.out.cols) to[1] = sums[2 * i + 1];
    }
  }
}

// For every card: eight warps, each with 64 by 32 of a block's 128 by 128 outputs.
namespace warps {

constexpr uint32_t kThreads = 256, kStages = 3;
constexpr uint32_t kStageBytes = 2 * Panel::kTileBytes;

__device__ void StartCopy(const uint16_t* tile, uint32_t to) {
#pragma unroll
  for (uint32_t i = 0; i < Panel::kTileBytes; i += 16 * kThreads) {
    const uint32_t at = i + 16 * threadIdx.x;
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(to + at), "l"(tile + at / 2));
  }
}

__device__ void LoadFromTile(uint32_t tile, uint32_t row, uint32_t col, uint32_t (&to)[4]) {
  LoadFragments(tile + 2 * Panel::Within(row, col), to);
}

__global__ void __launch_bounds__(kThreads, 2)
    Kernel(const __grid_constant__ Batch<TensorJob> batch) {
  extern __shared__ uint4 stages[];
  uint32_t block = 0;
  const TensorJob& job = batch.Find(block);
  const TilePlace place(job, block);
  const uint32_t steps = job.in.tiles_across();
  const auto stage = [&](uint32_t step) {
    return SharedAddress(stages) + step % kStages * kStageBytes;
  };
  const auto start_copies = [&](uint32_t step) {
    if (step < steps) {
      StartCopy(job.in.Tile(place.in, step), stage(step));
      StartCopy(job.weights.Tile(place.weights, step), stage(step) + Panel::kTileBytes);
    }
    asm volatile("cp.async.commit_group;");
  };

  const uint32_t warp = threadIdx.x / kWarpThreads, lane = threadIdx.x % kWarpThreads;
  const uint32_t first_row = warp / 4 * 64, first_col = warp % 4 * 32;
  float sums[4][4][4] = {};
  for (uint32_t step = 0; step + 1 < kStages; ++step) start_copies(step);
  for (uint32_t step = 0; step < steps; ++step) {
    asm volatile("cp.async.wait_group %0;" ::"n"(kStages - 2) : "memory");
    __syncthreads();
    start_copies(step + kStages - 1);
#pragma unroll
    for (uint32_t k = 0; k < Panel::kTileCols; k += 16) {
      uint32_t a[4][4], b[2][4];
#pragma unroll
      for (uint32_t m = 0; m < 4; ++m) {
        LoadFromTile(stage(step), first_row + 16 * m + lane % 16, k + lane / 16 * 8, a[m]);
      }
#pragma unroll
      for (uint32_t n = 0; n < 2; ++n) {
        LoadFromTile(stage(step) + Panel::kTileBytes, first_col + 16 * n + lane / 16 * 8 + lane % 8,
                     k + (lane & 8), b[n]);
      }
#pragma unroll
      for (uint32_t i = 0; i < 16; ++i)
        MultiplyAdd(a[i / 4], &b[i % 4 / 2][i % 2 * 2], sums[i / 4][i % 4]);
    }
  }
#pragma unroll
  for (uint32_t i = 0; i < 16; ++i) {
    StoreSums(job, place.in * Panel::kTileRows + first_row + i / 4 * 16,
              place.weights * Panel::kTileRows + first_col + i % 4 * 8, sums[i / 4][i % 4]);
  }
}

}  // namespace warps

// For Hopper: two warpgroups, each with 64 by 256 of a block's 128 by 256 outputs, and a thread
// that has the copy engine feed them.
namespace warpgroups {

constexpr uint32_t kSummingThreads = 256, kThreads = kSummingThreads + kWarpThreads, kStages = 4;
constexpr uint32_t kStageBytes = 3 * Panel::kTileBytes;
// The hardware finds a row's place among eight from its address.
constexpr uint32_t kEightRowsBytes = 8 * 2 * Panel::kTileCols;
constexpr uint32_t kSharedBytes = kStages * kStageBytes + kEightRowsBytes;

#ifdef __CUDA_ARCH_FEAT_SM90_ALL

struct Barrier {
  __device__ void Start(uint32_t arrivals) {
    asm volatile("mbarrier.init.shared.b64 [%0], %1;" ::"r"(SharedAddress(this)), "r"(arrivals));
  }
  __device__ void Arrive() {
    asm volatile("mbarrier.arrive.shared.b64 _, [%0];" ::"r"(SharedAddress(this)) : "memory");
  }
  __device__ void ArriveExpecting(uint32_t bytes) {
    asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" ::"r"(SharedAddress(this)),
                 "r"(bytes)
                 : "memory");
  }
  __device__ void Await(uint32_t round) {
    for (uint32_t over = 0; over == 0;) {
      asm volatile(
          "{ .reg .pred p; mbarrier.try_wait.parity.shared.b64 p, [%1], %2; selp.u32 %0, 1, 0, p; }"
          : "=r"(over)
          : "r"(SharedAddress(this)), "r"(round % 2)
          : "memory");
    }
  }

  uint64_t state;
};

__device__ void StartCopy(const uint16_t* tile, uint32_t to, Barrier& filled) {
  asm volatile(
      "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];" ::
          "r"(to),
      "l"(tile), "n"(Panel::kTileBytes), "r"(SharedAddress(&filled))
      : "memory");
}

// The wgmma descriptor of a tile in shared memory: its address, the distance between groups of
// eight rows, and the 128-byte swizzle.
__device__ uint64_t Descriptor(uint32_t address) {
  return (address & 0x3ffff) >> 4 | uint64_t{1} << 16 | uint64_t{kEightRowsBytes >> 4} << 32 |
         uint64_t{1} << 62;
}

#define SLUICE_SUMS_4(i) "+f"(sums[i]), "+f"(sums[i + 1]), "+f"(sums[i + 2]), "+f"(sums[i + 3])
#define SLUICE_SUMS_16(i) \
  SLUICE_SUMS_4(i), SLUICE_SUMS_4(i + 4), SLUICE_SUMS_4(i + 8), SLUICE_SUMS_4(i + 12)
#define SLUICE_SUMS_64(i) \
  SLUICE_SUMS_16(i), SLUICE_SUMS_16(i + 16), SLUICE_SUMS_16(i + 32), SLUICE_SUMS_16(i + 48)

__device__ void StartMultiplyAdd(uint32_t in, uint32_t weights, float (&sums)[128]) {
  asm volatile(
      "wgmma.mma_async.sync.aligned.m64n256k16.f32.bf16.bf16 {"
      "%0, %1, %2, %3, %4, %5, %6, %7, %8, %9, %10, %11, %12, "
      "%13, %14, %15, %16, %17, %18, %19, %20, %21, %22, %23, %24, %25, "
      "%26, %27, %28, %29, %30, %31, %32, %33, %34, %35, %36, %37, %38, "
      "%39, %40, %41, %42, %43, %44, %45, %46, %47, %48, %49, %50, %51, "
      "%52, %53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63, %64, "
      "%65, %66, %67, %68, %69, %70, %71, %72, %73, %74, %75, %76, %77, "
      "%78, %79, %80, %81, %82, %83, %84, %85, %86, %87, %88, %89, %90, "
      "%91, %92, %93, %94, %95, %96, %97, %98, %99, %100, %101, %102, %103, "
      "%104, %105, %106, %107, %108, %109, %110, %111, %112, %113, %114, %115, %116, "
      "%117, %118, %119, %120, %121, %122, %123, %124, %125, %126, %127"
      "}, %128, %129, 1, 1, 1, 0, 0;"
      : SLUICE_SUMS_64(0), SLUICE_SUMS_64(64)
      : "l"(Descriptor(in)), "l"(Descriptor(weights)));
}

__device__ void Run(const TensorJob& job, const TilePlace& place) {
  extern __shared__ uint4 stages[];
  __shared__ Barrier filled[kStages], emptied[kStages];
  if (threadIdx.x == 0) {
    for (Barrier& barrier : filled) barrier.Start(1);
    for (Barrier& barrier : emptied) barrier.Start(kSummingThreads / kWarpThreads);
    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
  }
  __syncthreads();
  const uint32_t first_stage = RoundUp(SharedAddress(stages), kEightRowsBytes);
  const uint32_t steps = job.in.tiles_across();

  if (threadIdx.x >= kSummingThreads) {
    for (uint32_t step = 0; step < steps && threadIdx.x == kSummingThreads; ++step) {
      const uint32_t stage = step % kStages, to = first_stage + stage * kStageBytes;
      if (step >= kStages) emptied[stage].Await(step / kStages - 1);
      filled[stage].ArriveExpecting(kStageBytes);
      StartCopy(job.in.Tile(place.in, step), to, filled[stage]);
      for (uint32_t i = 0; i < 2; ++i) {
        StartCopy(job.weights.Tile(2 * place.weights + i, step), to + (1 + i) * Panel::kTileBytes,
                  filled[stage]);
      }
    }
    return;
  }

  const uint32_t warp = threadIdx.x / kWarpThreads;
  float sums[128] = {};
  for (uint32_t step = 0; step < steps; ++step) {
    const uint32_t stage = step % kStages, from = first_stage + stage * kStageBytes;
    filled[stage].Await(step / kStages);
    asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
#pragma unroll
    for (uint32_t k = 0; k < Panel::kTileCols; k += 16) {
      StartMultiplyAdd(from + warp / 4 * (Panel::kTileBytes / 2) + 2 * k,
                       from + Panel::kTileBytes + 2 * k, sums);
    }
    asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
    asm volatile("wgmma.wait_group.sync.aligned 1;" ::: "memory");
    if (step > 0 && threadIdx.x % kWarpThreads == 0) emptied[(step - 1) % kStages].Arrive();
  }
  asm volatile("wgmma.wait_group.sync.aligned 0;"
               : SLUICE_SUMS_64(0), SLUICE_SUMS_64(64)::"memory");
#pragma unroll
  for (uint32_t i = 0; i < 32; ++i) {
    StoreSums(job, place.in * Panel::kTileRows + 16 * warp,
              place.weights * Panel::kWeightRows + 8 * i, sums + 4 * i);
  }
}

#else

__device__ void Run(const TensorJob&, const TilePlace&) { __trap(); }

#endif

__global__ void __launch_bounds__(kThreads, 1)
    Kernel(const __grid_constant__ Batch<TensorJob> batch) {
  uint32_t block = 0;
  const TensorJob& job = batch.Find(block);
  Run(job, TilePlace(job, block));
}

}  // namespace warpgroups

}  // namespace

void MultiplyOnTensorCores(const Queue& queue, std::span<const PanelMatMul> matmuls) {
  const size_t block_cols = queue.warpgroups ? Panel::kWeightRows : Panel::kTileRows;
  Batch<TensorJob> batch;
  for (const auto& [weights, in, matmul] : matmuls) {
    const Tensor& out = matmul.out;
    SLUICE_CHECK(in.cols == weights.cols && out.rows == in.rows && out.cols == weights.rows);
    batch.Add({in, weights, out, Aligned(out, sizeof(float2)) && out.cols % 2 == 0},
              DivideUp(in.rows, Panel::kTileRows) * DivideUp(weights.rows, block_cols));
  }
  if (queue.warpgroups) {
    Launch(queue, warpgroups::Kernel,
           {batch.blocks(), warpgroups::kThreads, warpgroups::kSharedBytes}, batch);
  } else {
    Launch(queue, warps::Kernel,
           {batch.blocks(), warps::kThreads, warps::kStages * warps::kStageBytes}, batch);
  }
}

}  // namespace sluice::cuda
