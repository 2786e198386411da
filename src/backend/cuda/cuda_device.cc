#include "backend/cuda/cuda_device.h"

#include <algorithm>
#include <utility>

#include "backend/cuda/status.h"
#include "backend/cuda/traced_work.h"
#include "backend/offload/workspace_size.h"
#include "base/error.h"
#include "base/rounding.h"
#include "base/trace.h"
#include "base/units.h"

namespace sluice::cuda {
namespace {

constexpr size_t kMebibyte = size_t{1} << 20;
// The driver's context and our kernels' code. On an H100 they take 0.56 GB.
constexpr uint64_t kDriverBytes = 600'000'000;
// So much of the free memory is left for kernels that are not yet loaded, and for the desktop.
constexpr uint64_t kSpareBytes = 200'000'000;

using Event = std::unique_ptr<CUevent_st, decltype(&cudaEventDestroy)>;

Event Record(cudaStream_t stream, unsigned flags) {
  cudaEvent_t made = nullptr;
  Check(cudaEventCreateWithFlags(&made, flags), "ordering its work");
  Event event(made, cudaEventDestroy);
  Check(cudaEventRecord(made, stream), "ordering its work");
  return event;
}

struct EventFence final : Fence {
  EventFence(Event its_begin, Event its_end)
      : begin(std::move(its_begin)), end(std::move(its_end)) {}

  bool Passed() const override { return cudaEventQuery(end.get()) != cudaErrorNotReady; }
  void Wait() override { Check(cudaEventSynchronize(end.get()), "computing"); }
  double copy_seconds() const override {
    float milliseconds = 0;
    Check(cudaEventElapsedTime(&milliseconds, begin.get(), end.get()), "timing an upload");
    return milliseconds / 1e3;
  }

  Event begin, end;
};

void HoldBack(cudaStream_t stream, const FencePtr& until) {
  if (!until) return;
  Check(cudaStreamWaitEvent(stream, static_cast<EventFence&>(*until).end.get()),
        "ordering its work");
}

std::shared_ptr<CUstream_st> MakeStream() {
  cudaStream_t stream = nullptr;
  Check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "starting");
  return {stream, cudaStreamDestroy};
}

// A card for which the build has no machine code needs the driver to compile the PTX. Unlike
// machine code, PTX is refused by a driver whose minor version is older than the toolkit's.
void LoadKernels(const cudaDeviceProp& card) {
  const cudaError_t status = TryKernels();
  const std::string lack =
      fmt::format("this build has no machine code for the {} (compute capability {}.{})", card.name,
                  card.major, card.minor);
  if (status == cudaErrorUnsupportedPtxVersion) {
    int driver = 0;
    cudaDriverGetVersion(&driver);
    Fail(ErrorKind::kDevice,
         "{}, and the NVIDIA driver, which runs CUDA {}.{}, is too old to compile it. Update the "
         "driver to one for CUDA {}.{} or later, or pass --device cpu.",
         lack, driver / 1000, driver % 1000 / 10, CUDART_VERSION / 1000,
         CUDART_VERSION % 1000 / 10);
  }
  if (status == cudaErrorJitCompilerNotFound || status == cudaErrorJitCompilationDisabled) {
    Fail(ErrorKind::kDevice,
         "{}, and the NVIDIA driver cannot compile it. {}, or pass --device cpu.", lack,
         status == cudaErrorJitCompilerNotFound ? "Install the driver's libnvidia-ptxjitcompiler"
                                                : "Unset CUDA_DISABLE_PTX_JIT");
  }
  Check(status, "loading its kernels");
}

cudaDeviceProp OpenCard() {
  int count = 0, driver = 0;
  if (const cudaError_t status = cudaGetDeviceCount(&count); status != cudaSuccess) {
    cudaDriverGetVersion(&driver);
    if (driver == 0) Fail(ErrorKind::kDevice, "no NVIDIA driver is installed. Pass --device cpu.");
    if (status == cudaErrorInsufficientDriver) {
      Fail(ErrorKind::kDevice,
           "the NVIDIA driver runs CUDA {}, and this build needs {}. Update it, or pass --device "
           "cpu.",
           driver / 1000, CUDART_VERSION / 1000);
    }
    Fail(ErrorKind::kDevice, "no GPU can be used: {}. Pass --device cpu.",
         cudaGetErrorString(status));
  }
  cudaDeviceProp card;
  Check(cudaGetDeviceProperties(&card, 0), "starting");
  if (card.major < 8) {
    Fail(ErrorKind::kDevice,
         "the {} has compute capability {}.{}, and Sluice needs 8.0. Pass --device cpu.", card.name,
         card.major, card.minor);
  }
  Check(cudaSetDevice(0), "starting");
  LoadKernels(card);
  return card;
}

}  // namespace

CudaDevice::CudaDevice(const GpuOptions& options)
    : warn_(options.warn), used_bytes_(std::make_shared<uint64_t>(kDriverBytes)) {
  const cudaDeviceProp card = OpenCard();
  name_ = card.name;
  integrated_ = card.integrated != 0;
  work_ = MakeStream();
  uploads_ = MakeStream();
  size_t free = 0, total = 0;
  Check(cudaMemGetInfo(&free, &total), "starting");
  const uint64_t available = kDriverBytes + free - std::min<uint64_t>(free, kSpareBytes);
  budget_bytes_ = std::min(options.memory_bytes.value_or(available), available);
  // What an integrated GPU reports as free leaves out the page cache and ignores the host's budget.
  if (integrated_) budget_bytes_ = options.integrated_bytes.value_or(budget_bytes_);

  CheckGpuBudget(budget_bytes_, kDriverBytes, integrated_);
  const size_t bytes = WorkspaceBytes(budget_bytes_);
  workspace_ = Allocate(bytes);
  queue_ = {work_.get(),
            {workspace_.get(), bytes},
            card.major == 9 && card.minor == 0 && !options.portable};
}

uint64_t CudaDevice::BudgetFor(uint64_t used) const { return GpuBudgetFor(used, budget_bytes_); }

// The driver gives out pages of 2 MiB, and cuts small allocations from shared ones.
uint64_t CudaDevice::Footprint(size_t bytes) const {
  return RoundUp(bytes, bytes > kMebibyte ? 2 * kMebibyte : 512);
}

Device::Memory CudaDevice::Allocate(size_t bytes) {
  const uint64_t footprint = Footprint(bytes);
  if (used_bytes() + footprint > budget_bytes_) {
    Fail(ErrorKind::kMemory, "another {} does not fit the GPU's budget of {}. Raise --gpu-memory.",
         FormatSize(footprint), FormatSize(budget_bytes_));
  }
  void* memory = nullptr;
  Check(cudaMalloc(&memory, bytes), "allocating");
  *used_bytes_ += footprint;
  // Errors here come back from the next call that can throw.
  return {static_cast<std::byte*>(memory), [used = used_bytes_, footprint](std::byte* allocated) {
            cudaDeviceSynchronize();
            cudaFree(allocated);
            *used -= footprint;
          }};
}

Buffer CudaDevice::AllocateOnHost(size_t floats) {
  void* memory = nullptr;
  Check(cudaHostAlloc(&memory, floats * sizeof(float), cudaHostAllocMapped), "pinning memory");
  return {{static_cast<float*>(memory), 1, floats, floats}, {memory, [](void* allocated) {
                                                               cudaDeviceSynchronize();
                                                               cudaFreeHost(allocated);
                                                             }}};
}

void CudaDevice::Pin(Pages& pages) {
  if (pages.pinned() || pages.size() == 0) return;
  // If the system will pin no more, uploads are only slower. These pages are not tried again.
  const bool pinned = cudaHostRegister(pages.data(), pages.size(), 0) == cudaSuccess;
  if (!pinned) {
    const char* reason = cudaGetErrorString(cudaGetLastError());
    if (const auto warn = std::exchange(warn_, nullptr)) {
      warn(fmt::format(
          "some weights reach the GPU slowly, since they cannot be pinned: {}. Lower --memory.",
          reason));
    }
  }
  const uint64_t footprint = pinned ? PinFootprint(pages.size()) : 0;
  *used_bytes_ += footprint;
  pages.KeepPin(
      {pages.data(), [pinned, footprint, used = used_bytes_, stream = uploads_](void* memory) {
         if (!pinned) return;
         cudaStreamSynchronize(stream.get());
         cudaHostUnregister(memory);
         *used -= footprint;
       }});
}

FencePtr CudaDevice::RecordFence() {
  return std::make_shared<EventFence>(Event(nullptr, cudaEventDestroy),
                                      Record(work_.get(), cudaEventDisableTiming));
}

FencePtr CudaDevice::Send(std::span<const HostToDeviceCopy> uploads, const FencePtr& after) {
  HoldBack(uploads_.get(), after);
  uint64_t bytes = 0;
  for (const HostToDeviceCopy& each : uploads) bytes += each.from.size();
  const TracedWork traced(uploads_.get(), trace::kLink, "upload", bytes);
  Event begin = Record(uploads_.get(), cudaEventDefault);
  for (const auto& [from, to] : uploads) {
    Check(cudaMemcpyAsync(to, from.data(), from.size(), cudaMemcpyHostToDevice, uploads_.get()),
          "receiving weights");
  }
  return std::make_shared<EventFence>(std::move(begin), Record(uploads_.get(), cudaEventDefault));
}

void CudaDevice::WorkAfter(const FencePtr& sent) { HoldBack(work_.get(), sent); }

}  // namespace sluice::cuda
