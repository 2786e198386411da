#include "backend/conveyor.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/rounding.h"

namespace sluice {

Conveyor::Conveyor(Device& device, size_t bytes)
    : device_(device),
      tray_bytes_(RoundDown(bytes / kTrays, Cargo::kAlignment)),
      memory_(device.Allocate(bytes)) {}

size_t Conveyor::FittingRows(const Matrix& weights) const {
  size_t rows = weights.rows;
  while (rows > 0) {
    const size_t bytes = Cargo::Bytes(weights.Rows(0, rows));
    if (bytes <= tray_bytes_) break;
    rows = rows * tray_bytes_ / bytes;
  }
  return rows;
}

void Conveyor::Load(std::span<const Product> products, Orientation orientation) {
  loads_.clear();  // An error may have left some behind.
  orientation_ = orientation;
  for (Product rest : products) {
    for (size_t rows = 0; (rows = FittingRows(rest.weights)) < rest.weights.rows;) {
      if (rows == 0 || orientation == Orientation::kTransposed) {
        Fail(ErrorKind::kMemory, "this model's layers are too wide for so little --gpu-memory.");
      }
      Add(rest.Outputs(0, rows));
      rest = rest.Outputs(rows, rest.weights.rows - rows);
    }
    Add(rest);
  }
  for (size_t i = 0; i < std::min(kTrays, loads_.size()); ++i) Send(loads_[i]);
}

void Conveyor::Add(const Product& product) {
  const size_t bytes = Cargo::Bytes(product.weights);
  if (loads_.empty() || bytes > loads_.back().cargo.room_bytes()) {
    loads_.push_back({next_tray_, Cargo({memory_.get() + next_tray_ * tray_bytes_, tray_bytes_})});
    next_tray_ = (next_tray_ + 1) % kTrays;
  }
  loads_.back().products.emplace_back(product).weights = loads_.back().cargo.Add(product.weights);
  sent_bytes_ += bytes;
}

void Conveyor::Send(TrayLoad& load) {
  load.sent = sent_.emplace_back(device_.Send(load.cargo.shipments(), emptied_[load.tray]));
}

void Conveyor::Multiply() {
  for (; !loads_.empty(); loads_.pop_front()) {
    const TrayLoad& load = loads_.front();
    device_.WorkAfter(load.sent);
    device_.Multiply(load.products, orientation_);
    emptied_[load.tray] = device_.MarkWork();
    if (loads_.size() > kTrays) Send(loads_[kTrays]);
  }
}

Conveyor::Trip Conveyor::Finish() {
  Trip trip = {.bytes = std::exchange(sent_bytes_, 0)};
  for (const Mark& sent : std::exchange(sent_, {})) {
    sent->Wait();
    trip.link_seconds += sent->link_seconds();
  }
  return trip;
}

}  // namespace sluice
