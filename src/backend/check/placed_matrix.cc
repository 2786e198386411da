#include "backend/check/placed_matrix.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>

#include "backend/cpu/matrix_packer.h"
#include "backend/offload/upload_layout.h"
#include "base/hash.h"

namespace sluice {

PlacedMatrix::PlacedMatrix(Backend& backend, const Matrix& matrix) {
  BackendMemory& memory = backend.memory();
  if (memory.kind() == MemoryKind::kDiscrete) {
    block_.emplace(Device::Of(memory), std::span(&matrix, 1)).AwaitArrival();
    view_ = block_->matrices().front();
    return;
  }
  const size_t bytes = UploadLayout::Bytes(matrix);
  const size_t offset = reinterpret_cast<uintptr_t>(matrix.data) % 16;
  pages_ = memory.AllocatePages(offset + bytes);
  UploadLayout layout({pages_.data() + offset, bytes});
  view_ = layout.Add(matrix);
  view_.on_device = false;
  for (const auto& [from, to] : layout.uploads()) std::ranges::copy(from, to);
}

RandomMatrix::RandomMatrix(WeightFormat format, size_t rows, size_t cols, uint64_t seed,
                           bool outliers) {
  const size_t count = rows * cols;
  const packed::Parts parts = packed::Parts::For(count);
  bytes_ = Pages(parts.max_bytes());
  std::byte* const data = bytes_.data();
  view_ = {format, data, data + TraitsOf(format).CodeBytes(count), rows, cols, parts.tiles};
  if (format == WeightFormat::kMxfp4) {
    for (size_t i = 0; i < count / 2; ++i) data[i] = std::byte(Scramble(seed << 40 | i));
    for (size_t i = 0; i < count / kMxfp4GroupColumns; ++i)
      data[count / 2 + i] = std::byte(119 + Scramble(seed + i) % 4);
    return;
  }

  if (format == WeightFormat::kFp8) {
    view_.blocks = {.log_rows = 3,
                    .log_cols = 7,
                    .type = outliers ? fp8::ScaleType::kBf16 : fp8::ScaleType::kE8m0};
    for (size_t i = 0; i < count; ++i) data[i] = std::byte(Scramble(seed << 40 | i) & 0xfe);
    for (size_t i = 0; i < view_.scale_bytes(); ++i) {
      const uint64_t bits = Scramble(seed + i);
      data[count + i] = std::byte(!outliers ? 114 + bits % 4 : i % 2 == 0 ? bits : 0x39);
    }
    return;
  }

  // A long matrix repeats itself, which is quicker to make. The period is no multiple of a row.
  constexpr size_t kPeriod = 257 * packed::kTileWeights;
  std::vector<uint16_t> bf16;
  for (const float value : RandomFloats(std::min(count, kPeriod), seed)) {
    const size_t i = bf16.size();
    const int binades = outliers ? 1 << (i / packed::kTileWeights % 6) : 1;
    const int exponent = -4 - static_cast<int>(Scramble(i) % binades);
    bf16.push_back(std::bit_cast<uint32_t>(std::ldexp(value, exponent)) >> 16);
  }
  std::optional<MatrixPacker> packer;
  if (format != WeightFormat::kBf16) packer.emplace(count, data, std::nullopt, format);
  ThreadPool pool(1);
  for (size_t first = 0; first < count; first += kPeriod) {
    const auto part = std::as_bytes(std::span(bf16).first(std::min(kPeriod, count - first)));
    packer ? packer->Append(part, pool) : void(std::ranges::copy(part, data + 2 * first));
  }
}

std::vector<float> RandomFloats(size_t count, uint64_t seed) {
  std::vector<float> floats(count);
  for (size_t i = 0; i < count; ++i) {
    int64_t sum = 0;
    for (const int16_t term : std::bit_cast<std::array<int16_t, 4>>(Scramble(seed << 40 | i)))
      sum += term;
    // The odd divisor fills all the bits of the mantissa.
    floats[i] = static_cast<float>(sum) / 65537;
  }
  return floats;
}

}  // namespace sluice
