// One NVIDIA card as a Device: its memory budget, its streams for work and for uploads, and the
// kernels' workspace. The CUDA back end owns it, and only that back end's thread may call it.
#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "backend/cuda/cuda_backend.h"
#include "backend/cuda/kernels.h"
#include "backend/offload/device.h"

namespace sluice::cuda {

class CudaDevice final : public Device {
 public:
  // Throws as MakeCudaBackend does.
  explicit CudaDevice(const GpuOptions& options);

  std::string name() const { return name_; }
  bool integrated() const override { return integrated_; }
  const Queue& queue() const { return queue_; }
  // What the budget has set aside for the staging ring.
  size_t staging_bytes() const { return queue_.workspace.size() / 3; }

  uint64_t budget_bytes() const override { return budget_bytes_; }
  uint64_t used_bytes() const override { return *used_bytes_; }
  uint64_t BudgetFor(uint64_t used) const override;
  uint64_t Footprint(size_t bytes) const override;
  // Page tables take 8 bytes for each 4 KiB, and are not all full.
  uint64_t PinFootprint(uint64_t bytes) const override { return bytes / 400; }

  Memory Allocate(size_t bytes) override;
  Buffer AllocateOnHost(size_t floats) override;
  void Pin(Pages& pages) override;

  FencePtr RecordFence() override;
  FencePtr Send(std::span<const HostToDeviceCopy> uploads, const FencePtr& after) override;
  void WorkAfter(const FencePtr& sent) override;

  void Copy(std::span<const TensorCopy> copies) override { cuda::Copy(queue_, copies); }
  void MatMul(std::span<const MatMulArgs> matmuls, Orientation orientation) override {
    cuda::MatMul(queue_, matmuls, orientation);
  }
  void Glu(Tensor gate, Tensor up, const GluLimits& limits) override {
    cuda::Glu(queue_, gate, up, limits);
  }

 private:
  using Stream = std::shared_ptr<CUstream_st>;

  std::string name_;
  bool integrated_ = false;
  std::function<void(const std::string&)> warn_;  // Empty once it has warned that pinning failed.
  uint64_t budget_bytes_ = 0;
  std::shared_ptr<uint64_t> used_bytes_;  // Shared with deleters, which may outlive the device.
  Stream work_, uploads_;
  Memory workspace_;
  Queue queue_;
};

}  // namespace sluice::cuda
