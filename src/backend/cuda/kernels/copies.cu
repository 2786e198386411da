// Copying, gathering and scattering rows and columns.

#include <cstring>

#include "backend/cuda/kernels/launch.cuh"

namespace sluice::cuda {
namespace {

__global__ void CopyKernel(const __grid_constant__ Batch<TensorCopy> batch) {
  uint32_t block = 0;
  const TensorCopy& copy = batch.Find(block);
  MapBlock(block, copy.to.cols,
           [&](size_t row, size_t col) { copy.to.row(row)[col] = copy.from.row(row)[col]; });
}

// Row numbers travel with the launch, whose arguments may take 4 KB.
constexpr uint32_t kMaxListed = 480;

struct RowList {
  RowList(std::span<const uint32_t> all, size_t first)
      : count(std::min<size_t>(kMaxListed, all.size() - first)) {
    std::copy_n(&all[first], count, rows);
  }

  uint32_t count;
  uint32_t rows[kMaxListed];
};

struct WeightList {
  float weights[kMaxListed];
};

__global__ void GatherKernel(Tensor from, const __grid_constant__ RowList list, Tensor to) {
  MapBlock(blockIdx.x, to.cols,
           [&](size_t row, size_t col) { to.row(row)[col] = from.row(list.rows[row])[col]; });
}

// A row of `sum` may be listed several times. The blocks of its first mention add all its mentions,
// in order, since atomic additions would make the bits depend on timing.
__global__ void ScatterKernel(Tensor from, const __grid_constant__ RowList list,
                              const __grid_constant__ WeightList weights, Tensor sum) {
  const uint32_t first = blockIdx.x / DivideUp(from.cols, kMapCols);
  const uint32_t row = list.rows[first];
  __shared__ uint32_t mentions[kMaxListed / kWarpThreads];
  bool earlier = false;
  for (uint32_t i = threadIdx.x; i < kMaxListed; i += kMapThreads) {
    const bool same = i < list.count && list.rows[i] == row;
    earlier |= same && i < first;
    const uint32_t votes = __ballot_sync(kWholeWarp, same);
    if (i % kWarpThreads == 0) mentions[i / kWarpThreads] = votes;
  }
  if (__syncthreads_or(earlier)) return;
  MapBlock(blockIdx.x, from.cols, [&](size_t, size_t col) {
    float total = sum.row(row)[col];
    for (uint32_t word = first / kWarpThreads; word * kWarpThreads < list.count; ++word) {
      for (uint32_t rest = mentions[word]; rest != 0; rest &= rest - 1) {
        const uint32_t i = word * kWarpThreads + __ffs(rest) - 1;
        total = fmaf(from.row(i)[col], weights.weights[i], total);
      }
    }
    sum.row(row)[col] = total;
  });
}

struct WordList {
  uint32_t words[2 * kMaxListed];
};

__global__ void UploadKernel(const __grid_constant__ WordList list, uint32_t count, uint32_t* to) {
  for (uint32_t i = threadIdx.x; i < count; i += blockDim.x) to[i] = list.words[i];
}

}  // namespace

cudaError_t TryKernels() {
  cudaFuncAttributes attributes;
  return cudaFuncGetAttributes(&attributes, CopyKernel);
}

void Copy(const Queue& queue, std::span<const TensorCopy> copies) {
  while (!copies.empty()) {
    Batch<TensorCopy> batch;
    for (; !copies.empty() && !batch.full(); copies = copies.subspan(1)) {
      CheckSameShape(copies.front().from, copies.front().to);
      batch.Add(copies.front(), MapBlocks(copies.front().to));
    }
    Launch(queue, CopyKernel, {batch.blocks(), kMapThreads}, batch);
  }
}

void UploadFew(const Queue& queue, std::span<const std::byte> from, void* to) {
  for (size_t at = 0; at < from.size(); at += sizeof(WordList)) {
    WordList list;
    const size_t bytes = std::min(sizeof(list), from.size() - at);
    std::memcpy(&list, &from[at], bytes);
    Launch(queue, UploadKernel, {1, kMapThreads}, list, static_cast<uint32_t>(bytes / 4),
           static_cast<uint32_t*>(to) + at / 4);
  }
}

void Zero(const Queue& queue, Tensor x) {
  Map(queue, x, [=] __device__(size_t row, size_t col) { x.row(row)[col] = 0; });
}

void GatherRows(const Queue& queue, Tensor from, std::span<const uint32_t> rows, Tensor to) {
  SLUICE_CHECK(rows.size() == to.rows && from.cols == to.cols);
  for (const uint32_t row : rows) SLUICE_CHECK(row < from.rows);
  for (size_t first = 0; first < rows.size(); first += kMaxListed) {
    const RowList list(rows, first);
    const Tensor part = to.Rows(first, list.count);
    Launch(queue, GatherKernel, {MapBlocks(part), kMapThreads}, from, list, part);
  }
}

void GatherColumns(const Queue& queue, Tensor from, Tensor columns, Tensor to) {
  SLUICE_CHECK(from.rows == to.rows && columns.cols == to.cols);
  Map(queue, to, [=] __device__(size_t row, size_t col) {
    const auto source = static_cast<int32_t>(columns.data[col]);
    to.row(row)[col] = source < 0 ? 0 : from.row(row)[source];
  });
}

void ScatterAddRows(const Queue& queue, Tensor from, std::span<const uint32_t> rows,
                    std::span<const float> weights, Tensor sum) {
  SLUICE_CHECK(rows.size() == from.rows && weights.size() == from.rows && from.cols == sum.cols);
  for (const uint32_t row : rows) SLUICE_CHECK(row < sum.rows);
  for (size_t first = 0; first < rows.size(); first += kMaxListed) {
    const RowList list(rows, first);
    WeightList listed;
    std::copy_n(&weights[first], list.count, listed.weights);
    const Tensor part = from.Rows(first, list.count);
    Launch(queue, ScatterKernel, {MapBlocks(part), kMapThreads}, part, list, listed, sum);
  }
}

}  // namespace sluice::cuda
