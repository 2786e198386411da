// Lets a discrete GPU multiply by weights that lie in the host's memory. They pass through a ring
// of a few slots in the GPU's memory, so that one slot is uploaded while another is multiplied.
// Only the thread that uses the back end may call it.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <span>
#include <vector>

#include "backend/offload/device.h"
#include "backend/offload/upload_layout.h"

namespace sluice {

class StagingRing {
 public:
  struct UploadStats {
    uint64_t bytes = 0;
    double copy_seconds = 0;
  };

  // Takes `bytes` of the device's memory.
  StagingRing(Device& device, size_t bytes);

  size_t capacity_bytes() const { return kSlots * slot_bytes_; }

  // Starts uploading as many of the weights as the slots hold. The inputs need not be ready yet.
  // Throws kMemory if a slot cannot hold one row of weights, or a whole transposed matrix.
  void Load(std::span<const MatMulArgs> matmuls, Orientation orientation);
  // Queues the matmuls that were last loaded, and uploads their other weights as slots come free.
  void MatMul();
  // Waits until the weights have left the host, and reports the uploads since the last call.
  UploadStats Finish();

 private:
  static constexpr size_t kSlots = 4;

  struct SlotLoad {
    size_t slot;
    UploadLayout layout;
    std::vector<MatMulArgs> matmuls;
    FencePtr sent;
  };

  // Returns how many of the first rows of `weights` fit into an empty slot.
  size_t FittingRows(const Matrix& weights) const;
  void Add(const MatMulArgs& matmul);
  void Send(SlotLoad& load);

  Device& device_;
  size_t slot_bytes_;
  Device::Memory memory_;
  std::array<FencePtr, kSlots> emptied_;  // Each passes once its slot's last matmuls are done.
  size_t next_slot_ = 0;
  std::deque<SlotLoad> loads_;
  Orientation orientation_ = Orientation::kPlain;
  std::vector<FencePtr> sent_;
  uint64_t sent_bytes_ = 0;
};

}  // namespace sluice
