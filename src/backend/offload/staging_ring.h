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

// Has a device multiply by weights of the host's. They pass through a few trays of its memory, so
// that one is sent while another is multiplied.
class StagingRing {
 public:
  struct Trip {
    uint64_t bytes = 0;
    double copy_seconds = 0;
  };

  // Takes `bytes` of the device's memory.
  StagingRing(Device& device, size_t bytes);

  size_t capacity_bytes() const { return kSlots * slot_bytes_; }

  // Starts sending as many of the weights as the trays hold. The inputs need not be ready.
  void Load(std::span<const MatMulArgs> matmuls, Orientation orientation);
  // Queues the products last loaded, and sends the rest of their weights as trays come free.
  void MatMul();
  // Returns once the weights have left the host.
  Trip Finish();

 private:
  static constexpr size_t kSlots = 4;

  struct SlotLoad {
    size_t slot;
    UploadLayout layout;
    std::vector<MatMulArgs> matmuls;
    FencePtr sent;
  };

  // The most of the matrix's first rows that an empty tray holds.
  size_t FittingRows(const Matrix& weights) const;
  void Add(const MatMulArgs& matmul);
  void Send(SlotLoad& load);

  Device& device_;
  size_t slot_bytes_;
  Device::Memory memory_;
  std::array<FencePtr, kSlots> emptied_;
  size_t next_slot_ = 0;
  std::deque<SlotLoad> loads_;
  Orientation orientation_ = Orientation::kPlain;
  std::vector<FencePtr> sent_;
  uint64_t sent_bytes_ = 0;
};

}  // namespace sluice
