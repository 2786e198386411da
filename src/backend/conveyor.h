#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "backend/cargo.h"
#include "backend/device.h"

namespace sluice {

// Has a device multiply by weights of the host's. They pass through a few trays of its memory, so
// that one is sent while another is multiplied.
class Conveyor {
 public:
  struct Trip {
    uint64_t bytes = 0;
    double link_seconds = 0;
  };

  // Takes `bytes` of the device's memory.
  Conveyor(Device& device, size_t bytes);

  void Start(std::span<const Product> products, Orientation orientation);
  // Returns once the weights have left the host.
  Trip Finish();

 private:
  static constexpr size_t kTrays = 4;

  // The most of the matrix's first rows that an empty tray holds.
  size_t FittingRows(const Matrix& weights) const;
  void Load(const Product& product, Orientation orientation);
  void Dispatch(Orientation orientation);

  Device& device_;
  size_t tray_bytes_;
  Device::Memory memory_;
  std::array<Mark, kTrays> emptied_;
  size_t tray_ = 0;
  std::optional<Cargo> cargo_;     // Of the tray being loaded.
  std::vector<Product> products_;  // Likewise.
  std::vector<Mark> sent_;
  uint64_t sent_bytes_ = 0;
};

}  // namespace sluice
