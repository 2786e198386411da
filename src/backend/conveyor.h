#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <deque>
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

  size_t capacity_bytes() const { return kTrays * tray_bytes_; }

  // Starts sending as many of the weights as the trays hold. The inputs need not be ready.
  void Load(std::span<const Product> products, Orientation orientation);
  // Queues the products last loaded, and sends the rest of their weights as trays come free.
  void Multiply();
  // Returns once the weights have left the host.
  Trip Finish();

 private:
  static constexpr size_t kTrays = 4;

  struct TrayLoad {
    size_t tray;
    Cargo cargo;
    std::vector<Product> products;
    Mark sent;
  };

  // The most of the matrix's first rows that an empty tray holds.
  size_t FittingRows(const Matrix& weights) const;
  void Add(const Product& product);
  void Send(TrayLoad& load);

  Device& device_;
  size_t tray_bytes_;
  Device::Memory memory_;
  std::array<Mark, kTrays> emptied_;
  size_t next_tray_ = 0;
  std::deque<TrayLoad> loads_;
  Orientation orientation_ = Orientation::kPlain;
  std::vector<Mark> sent_;
  uint64_t sent_bytes_ = 0;
};

}  // namespace sluice
