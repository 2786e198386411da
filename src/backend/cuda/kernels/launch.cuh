// What all CUDA kernels share: launching, batching several jobs into one launch, cutting
// temporaries from the workspace, and element-wise maps.
#pragma once

#include <algorithm>
#include <cstdint>

#include "backend/cuda/kernels.h"
#include "backend/cuda/status.h"
#include "backend/cuda/traced_work.h"
#include "base/rounding.h"
#include "base/trace.h"

namespace sluice::cuda {

inline constexpr uint32_t kWarpThreads = 32;
inline constexpr uint32_t kWholeWarp = 0xffffffff;

struct Grid {
  Grid(dim3 its_blocks, dim3 its_threads, size_t bytes = 0,
       const char* caller = __builtin_FUNCTION())
      : blocks(its_blocks), threads(its_threads), shared_bytes(bytes), name(caller) {}
  Grid(size_t count, dim3 its_threads, size_t bytes = 0, const char* caller = __builtin_FUNCTION())
      : Grid(dim3(static_cast<uint32_t>(count)), its_threads, bytes, caller) {}

  dim3 blocks, threads;
  size_t shared_bytes;
  std::string_view name;  // The timeline calls a kernel by the function that launched it.
};

template <typename... Params, typename... Args>
void Launch(const Queue& queue, void (*kernel)(Params...), const Grid& grid, const Args&... args) {
  if (grid.blocks.x == 0 || grid.blocks.y == 0 || grid.blocks.z == 0) return;
  if (grid.shared_bytes > 48 * 1024) {
    Check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                               static_cast<int>(grid.shared_bytes)),
          "preparing a kernel");
  }
  const TracedWork traced(queue.stream, trace::kGpu, grid.name.substr(0, grid.name.find('<')));
  kernel<<<grid.blocks, grid.threads, grid.shared_bytes, queue.stream>>>(args...);
  Check(cudaGetLastError(), "computing");
}

// Jobs of any sizes that share one launch. Each has its own consecutive blocks.
template <typename Job>
struct Batch {
  static constexpr uint32_t kMaxJobs = 32;

  bool full() const { return count == kMaxJobs; }
  uint32_t blocks() const { return count == 0 ? 0 : ends[count - 1]; }

  void Add(const Job& job, size_t job_blocks) {
    SLUICE_CHECK(!full() && blocks() + job_blocks <= INT32_MAX);
    ends[count] = blocks() + static_cast<uint32_t>(job_blocks);
    jobs[count++] = job;
  }

  // Returns this thread block's job, and sets `block` to its number within that job.
  __device__ const Job& Find(uint32_t& block) const {
    uint32_t index = 0;
#pragma unroll
    for (uint32_t step = kMaxJobs / 2; step > 0; step /= 2) {
      if (index + step < count && ends[index + step - 1] <= blockIdx.x) index += step;
    }
    block = blockIdx.x - (index == 0 ? 0 : ends[index - 1]);
    return jobs[index];
  }

  uint32_t count = 0;
  uint32_t ends[kMaxJobs];
  Job jobs[kMaxJobs];
};

// Cuts arrays from the workspace.
class Arena {
 public:
  static constexpr size_t kAlignment = 1024;

  explicit Arena(const Queue& queue) : left_(queue.workspace) {}

  size_t left_bytes() const { return left_.size(); }

  template <typename T>
  T* Take(size_t count) {
    const size_t bytes = RoundUp(count * sizeof(T), kAlignment);
    if (bytes > left_.size()) RefuseSize("layers");
    T* taken = reinterpret_cast<T*>(left_.data());
    left_ = left_.subspan(bytes);
    return taken;
  }

 private:
  std::span<std::byte> left_;
};

inline bool Aligned(const void* address, size_t bytes) {
  return reinterpret_cast<uintptr_t>(address) % bytes == 0;
}

// Whether every row starts on a multiple of `bytes`.
inline bool Aligned(const Tensor& x, size_t bytes) {
  return Aligned(x.data, bytes) && (x.rows == 1 || x.stride * sizeof(float) % bytes == 0);
}

// A thread block of an element-wise map takes kMapCols columns of one row.
inline constexpr uint32_t kMapThreads = 256, kMapCols = 4 * kMapThreads;

template <typename Fn>
__device__ void MapBlock(uint32_t block, size_t cols, const Fn& fn) {
  const uint32_t row_blocks = DivideUp(cols, kMapCols);
  const size_t first = size_t{block % row_blocks} * kMapCols + threadIdx.x;
#pragma unroll
  for (uint32_t i = 0; i < kMapCols; i += kMapThreads) {
    if (first + i < cols) fn(block / row_blocks, first + i);
  }
}

inline uint32_t MapBlocks(const Tensor& shape) {
  return shape.rows * DivideUp(shape.cols, kMapCols);
}

template <typename Fn>
__global__ void MapKernel(size_t cols, const __grid_constant__ Fn fn) {
  MapBlock(blockIdx.x, cols, fn);
}

// Calls fn(row, col) on the GPU for each element of a tensor of that shape.
template <typename Fn>
void Map(const Queue& queue, const Tensor& shape, const Fn& fn) {
  Launch(queue, MapKernel<Fn>, {MapBlocks(shape), kMapThreads}, shape.cols, fn);
}

}  // namespace sluice::cuda
