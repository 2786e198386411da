#include "backend/cpu/matrix_packer.h"

#include <algorithm>
#include <limits>

#include "backend/cpu/kernels.h"

namespace sluice {
namespace {

constexpr size_t kBf16TileBytes = 2 * packed::kTileWeights;
constexpr size_t kTaskTiles = 128;

}  // namespace

MatrixPacker::MatrixPacker(size_t weights, std::byte* out, std::optional<Isa> isa,
                           WeightFormat format)
    : weights_(weights),
      format_(format),
      parts_(packed::Parts::For(weights)),
      out_(out),
      isa_(isa),
      missing_bytes_(2 * weights) {
  if (format == WeightFormat::kInt8) return;
  SLUICE_CHECK(parts_.tiles <= std::numeric_limits<uint32_t>::max() / packed::kMaxExtraWords);
  reinterpret_cast<uint32_t*>(out_ + parts_.starts_offset())[0] = 0;
}

size_t MatrixPacker::bytes() const {
  if (format_ == WeightFormat::kInt8) return int8::Bytes(weights_);
  const packed::Parts rest = {parts_.tiles - tiles_};
  return parts_.extras_offset() + 2 * extra_words_ + rest.typical_bytes() - rest.extras_offset();
}

void MatrixPacker::Append(std::span<const std::byte> bf16, ThreadPool& pool) {
  SLUICE_CHECK(bf16.size() <= missing_bytes_);
  missing_bytes_ -= bf16.size();
  if (!partial_tile_.empty()) {
    const auto rest = bf16.first(std::min(bf16.size(), kBf16TileBytes - partial_tile_.size()));
    partial_tile_.insert(partial_tile_.end(), rest.begin(), rest.end());
    bf16 = bf16.subspan(rest.size());
    if (partial_tile_.size() < kBf16TileBytes && missing_bytes_ > 0) return;
    PackTiles(partial_tile_, pool);
  }
  const size_t ready = missing_bytes_ == 0 ? bf16.size() : RoundDown(bf16.size(), kBf16TileBytes);
  PackTiles(bf16.first(ready), pool);
  partial_tile_.assign(bf16.begin() + static_cast<ptrdiff_t>(ready), bf16.end());
}

void MatrixPacker::RoundTiles(std::span<const std::byte> bf16, ThreadPool& pool) {
  constexpr size_t kTaskBytes = kTaskTiles * kBf16TileBytes;
  pool.Run(DivideUp(bf16.size(), kTaskBytes), [&](size_t task, size_t) {
    const auto rest = bf16.subspan(task * kTaskBytes);
    const size_t first = (tiles_ + task * kTaskTiles) * packed::kTileWeights;
    int8::Round(rest.first(std::min(rest.size(), kTaskBytes)), out_ + first,
                out_ + weights_ + int8::ScaleBytes(first));
  });
  tiles_ += DivideUp(bf16.size(), kBf16TileBytes);
}

void MatrixPacker::PackTiles(std::span<const std::byte> bf16, ThreadPool& pool) {
  if (format_ == WeightFormat::kInt8) return RoundTiles(bf16, pool);
  const cpu::Kernels& kernels = cpu::KernelsFor(isa_);
  const size_t tiles = DivideUp(bf16.size(), kBf16TileBytes);
  // Each tile's entry holds its length until those before it are known.
  uint32_t* ends = reinterpret_cast<uint32_t*>(out_ + parts_.starts_offset()) + tiles_ + 1;
  std::vector<std::vector<uint16_t>> extras(DivideUp(tiles, kTaskTiles));
  pool.Run(extras.size(), [&](size_t task, size_t) {
    std::vector<uint16_t> task_extras;
    for (size_t i = task * kTaskTiles; i < std::min(tiles, (task + 1) * kTaskTiles); ++i) {
      const auto rest = bf16.subspan(i * kBf16TileBytes);
      uint16_t words[packed::kMaxExtraWords];
      ends[i] = kernels.pack_weights(rest.first(std::min(rest.size(), kBf16TileBytes)),
                                     out_ + (tiles_ + i) * packed::kTileBytes, words);
      task_extras.insert(task_extras.end(), words, words + ends[i]);
    }
    extras[task] = std::move(task_extras);
  });

  auto* to = reinterpret_cast<uint16_t*>(out_ + parts_.extras_offset()) + extra_words_;
  for (const std::vector<uint16_t>& words : extras) to = std::copy(words.begin(), words.end(), to);
  for (size_t i = 0; i < tiles; ++i) ends[i] = extra_words_ += ends[i];
  tiles_ += tiles;
}

}  // namespace sluice
