#include "backend/offload/upload_layout.h"

#include <array>

#include "backend/formats/packed.h"
#include "base/rounding.h"

namespace sluice {
namespace {

// The ranges of bytes that make up a matrix, which will lie one after another on the device. `view`
// describes that copy, except that its pointers are not yet set.
struct Contents {
  std::array<std::span<const std::byte>, 3> parts;
  Matrix view;
};

// A packed view is copied as whole tiles: their lines, the starts of their extras, and the extras.
Contents PackedContents(const Matrix& matrix) {
  const size_t first = matrix.first_weight / packed::kTileWeights;
  const size_t end =
      DivideUp(matrix.first_weight + matrix.rows * matrix.cols, packed::kTileWeights);
  const packed::Parts all = {matrix.tiles};
  const auto* all_starts = reinterpret_cast<const uint32_t*>(matrix.data + all.starts_offset());
  const auto* all_extras = reinterpret_cast<const uint16_t*>(matrix.data + all.extras_offset());
  const std::span starts(all_starts + first, all_starts + end + 1);
  const std::span extras(all_extras + (starts.front() - matrix.first_extra),
                         starts.back() - starts.front());
  const std::span lines(matrix.data + first * packed::kTileBytes,
                        (end - first) * packed::kTileBytes);
  Matrix view = matrix;
  view.tiles = end - first;
  view.first_weight %= packed::kTileWeights;
  view.first_extra = starts.front();
  return {{lines, std::as_bytes(starts), std::as_bytes(extras)}, view};
}

// Codes come in blocks of 16 bytes or more, which leaves the scales aligned too.
Contents ContentsOf(const Matrix& matrix) {
  SLUICE_CHECK(!matrix.on_device);
  if (matrix.format == WeightFormat::kPacked) return PackedContents(matrix);
  return {{std::span(matrix.data, matrix.rows * matrix.row_bytes()),
           std::span(matrix.scales, matrix.scale_bytes())},
          matrix};
}

}  // namespace

size_t UploadLayout::Bytes(const Matrix& matrix) {
  size_t bytes = 0;
  for (const std::span<const std::byte> part : ContentsOf(matrix).parts) bytes += part.size();
  return RoundUp(bytes, kAlignment);
}

size_t UploadLayout::Bytes(std::span<const Matrix> matrices) {
  size_t bytes = 0;
  for (const Matrix& matrix : matrices) bytes += Bytes(matrix);
  return bytes;
}

Matrix UploadLayout::Add(const Matrix& matrix) {
  const size_t bytes = Bytes(matrix);
  SLUICE_CHECK(bytes <= room_.size());
  auto [parts, view] = ContentsOf(matrix);
  view.on_device = true;
  view.pending_checks = nullptr;
  view.data = room_.data();
  if (view.scale_bytes() != 0) view.scales = view.data + parts[0].size();

  // Only one matrix's own parts are joined, since a copy must not span two pinned buffers.
  std::byte* to = room_.data();
  const std::byte* previous_end = nullptr;
  for (const std::span<const std::byte> part : parts) {
    if (part.empty()) continue;
    if (part.data() == previous_end) {
      std::span<const std::byte>& joined = uploads_.back().from;
      joined = {joined.data(), joined.size() + part.size()};
    } else {
      uploads_.push_back({part, to});
    }
    previous_end = part.data() + part.size();
    to += part.size();
  }
  room_ = room_.subspan(bytes);
  return view;
}

}  // namespace sluice
