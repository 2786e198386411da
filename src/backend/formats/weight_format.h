// The forms in which weight matrices lie in memory, and the one table of their sizes. To add a
// format, add it to the enum: the compiler then names each switch that needs a case for it, in the
// kernels of every back end. A family's file says which of its tensors have which format.
#pragma once

#include <cstddef>
#include <cstdint>

#include "backend/formats/int8.h"

namespace sluice {

enum class WeightFormat : uint8_t {
  kBf16,
  kMxfp4,   // Two E2M1 codes in a byte, the even column low, and one E8M0 scale for each group.
  kPacked,  // BF16 in the lossless form of backend/formats/packed.h.
  kInt8,    // BF16 rounded to the form of backend/formats/int8.h.
};

inline constexpr size_t kMxfp4GroupColumns = 32;

struct FormatTraits {
  size_t code_bits;       // Of one weight. It is 0 if rows have no fixed length.
  size_t group_cols = 1;  // So many neighbouring weights of a row share a scale.
  size_t scale_bytes = 0;

  constexpr size_t CodeBytes(size_t cols) const { return cols * code_bits / 8; }
  constexpr size_t ScaleBytes(size_t cols) const { return cols / group_cols * scale_bytes; }
};

constexpr FormatTraits TraitsOf(WeightFormat format) {
  switch (format) {
    case WeightFormat::kBf16:
      return {16};
    case WeightFormat::kMxfp4:
      return {4, kMxfp4GroupColumns, 1};
    case WeightFormat::kInt8:
      return {8, int8::kGroupWeights, 2};
    case WeightFormat::kPacked:
      break;
  }
  return {0};
}

}  // namespace sluice
