#include "backend/conveyor.h"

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

void Conveyor::Start(std::span<const Product> products, Orientation orientation) {
  // An error may have left these behind.
  cargo_.reset();
  products_.clear();
  for (Product rest : products) {
    for (size_t rows = 0; (rows = FittingRows(rest.weights)) < rest.weights.rows;) {
      if (rows == 0 || orientation == Orientation::kTransposed) {
        Fail(ErrorKind::kMemory, "this model's layers are too wide for so little --gpu-memory.");
      }
      Load(rest.Outputs(0, rows), orientation);
      rest = rest.Outputs(rows, rest.weights.rows - rows);
    }
    Load(rest, orientation);
  }
  if (cargo_) Dispatch(orientation);
}

void Conveyor::Load(const Product& product, Orientation orientation) {
  const size_t bytes = Cargo::Bytes(product.weights);
  if (cargo_ && bytes > cargo_->room_bytes()) Dispatch(orientation);
  if (!cargo_) cargo_.emplace(std::span(memory_.get() + tray_ * tray_bytes_, tray_bytes_));
  products_.emplace_back(product).weights = cargo_->Add(product.weights);
  sent_bytes_ += bytes;
}

void Conveyor::Dispatch(Orientation orientation) {
  device_.WorkAfter(sent_.emplace_back(device_.Send(cargo_->shipments(), emptied_[tray_])));
  device_.Multiply(products_, orientation);
  emptied_[tray_] = device_.MarkWork();
  tray_ = (tray_ + 1) % kTrays;
  cargo_.reset();
  products_.clear();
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
