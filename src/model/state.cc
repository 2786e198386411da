#include "model/state.h"

#include <numeric>

#include "base/rounding.h"
#include "io/pages.h"
#include "io/storage.h"

namespace sluice {
namespace {

MemorySize PieceSize(const Backend& backend, size_t floats) {
  const MemorySize size = backend.BufferSize(1, floats);
  return {RoundUp(size.host, kPageBytes), size.device};
}

Buffer HostRow(size_t floats) {
  const auto pages = std::make_shared<Pages>(StateMemory::HostBytes(floats));
  return {{reinterpret_cast<float*>(pages->data()), 1, floats, floats}, pages};
}

}  // namespace

size_t StateShape::block_floats() const {
  return kLatentBlockPositions * std::reduce(cache_widths.begin(), cache_widths.end());
}

size_t StateShape::Blocks(size_t positions) const {
  return DivideUp(positions + lookahead, kLatentBlockPositions);
}

MemorySize StateShape::RecurrentSize(const Backend& backend) const {
  return PieceSize(backend, recurrent_floats);
}

MemorySize StateShape::BlockSize(const Backend& backend) const {
  return PieceSize(backend, block_floats());
}

MemorySize StateShape::Size(const Backend& backend, size_t positions) const {
  return RecurrentSize(backend) + BlockSize(backend) * Blocks(positions);
}

MemorySize StateShape::TrialSize(const Backend& backend, size_t tentative_rows) const {
  if (tentative_rows == 0) return {};
  return PieceSize(backend, trial_floats + tentative_rows * journal_floats);
}

std::span<std::byte> Piece::bytes() const {
  SLUICE_CHECK(!on_device_);
  return std::as_writable_bytes(std::span(floats_.data, floats_.cols));
}

std::span<std::byte> Piece::pages() const {
  return {bytes().data(), StateMemory::HostBytes(floats_.cols)};
}

uint64_t StateMemory::HostBytes(size_t floats) {
  return RoundUp(floats * sizeof(float), kPageBytes);
}

PiecePtr StateMemory::New(size_t floats, Place place) {
  const bool on_device = OnDevice(place);
  auto piece = std::make_unique<Piece>(on_device ? backend_.Allocate(1, floats) : HostRow(floats),
                                       on_device);
  std::atomic<uint64_t>& count = on_device ? device_bytes_ : host_bytes_;
  const uint64_t bytes = on_device ? PieceSize(backend_, floats).device : HostBytes(floats);
  count += bytes;
  return {piece.release(), [&count, bytes](const Piece* last) {
            delete last;
            count -= bytes;
          }};
}

PiecePtr StateMemory::Own(PiecePtr piece, Place place) {
  if (piece.use_count() > 1 || piece->on_device_ != OnDevice(place)) return Copy(*piece, place);
  if (const PiecePtr twin = piece->twin_.lock()) twin->twin_.reset();
  piece->twin_.reset();
  return piece;
}

PiecePtr StateMemory::Share(const PiecePtr& piece, Place place) {
  if (piece->on_device_ == OnDevice(place)) return piece;
  PiecePtr twin = piece->twin_.lock();
  if (twin) return twin;
  twin = Copy(*piece, place);
  twin->twin_ = piece;
  piece->twin_ = twin;
  return twin;
}

PiecePtr StateMemory::Copy(const Piece& piece, Place place) {
  const Tensor& from = piece.floats();
  PiecePtr copy = New(from.cols, place);
  const Tensor& to = copy->floats();
  if (piece.on_device_ == copy->on_device_) {
    backend_.Copy(from, to);
  } else if (copy->on_device_) {
    backend_.Upload({from.data, from.cols}, to);
  } else {
    backend_.Download(from, {to.data, to.cols});
  }
  return copy;
}

}  // namespace sluice
