#include "backend/formats/int8.h"

#include <algorithm>
#include <bit>
#include <cstdint>
#include <cstring>

namespace sluice::int8 {
namespace {

float FloatOf(uint16_t bf16) { return std::bit_cast<float>(uint32_t{bf16} << 16); }

// Returns the scale as BF16 bits: NaN if a weight is not finite. `codes` must be zero on entry.
uint16_t RoundGroup(const uint16_t (&weights)[kGroupWeights], int8_t (&codes)[kGroupWeights]) {
  constexpr uint16_t kInfinity = 0x7f80, kNan = 0x7fc0;
  constexpr float kNoFraction = 0x1.8p23f;  // Adding it rounds to a whole number.
  uint16_t largest = 0;
  for (const uint16_t weight : weights) largest = std::max<uint16_t>(largest, weight & 0x7fff);
  if (largest == 0 || largest >= kInfinity) return largest == 0 ? 0 : kNan;
  const uint16_t scale = (std::bit_cast<uint32_t>(FloatOf(largest) / 127) + 0xffff) >> 16;
  for (size_t i = 0; i < kGroupWeights; ++i)
    codes[i] =
        static_cast<int8_t>(FloatOf(weights[i]) / FloatOf(scale) + kNoFraction - kNoFraction);
  return scale;
}

}  // namespace

void Round(std::span<const std::byte> bf16, std::byte* codes, std::byte* scales) {
  uint16_t weights[kGroupWeights];
  for (size_t group = 0; group < bf16.size() / sizeof(weights); ++group) {
    std::memcpy(weights, &bf16[group * sizeof(weights)], sizeof(weights));
    int8_t rounded[kGroupWeights] = {};
    const uint16_t scale = RoundGroup(weights, rounded);
    std::memcpy(codes + group * sizeof(rounded), rounded, sizeof(rounded));
    std::memcpy(scales + group * sizeof(scale), &scale, sizeof(scale));
  }
}

}  // namespace sluice::int8
