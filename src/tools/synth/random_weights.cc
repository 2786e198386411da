#include "tools/synth/random_weights.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <vector>

#include "base/error.h"
#include "base/hash.h"

namespace sluice {
namespace {

// Each element is made from one draw of 16 random bits, so one hash gives four elements.
constexpr size_t kDraws = size_t{1} << 16;

// The frequencies in real experts, in thousandths: of the MXFP4 magnitudes 0 to 7, and of the
// scales 120 to 122 in a matrix with 3,584 columns.
constexpr std::array<unsigned, 8> kMagnitudeFrequencies = {116, 221, 192, 153, 152, 105, 51, 10};
constexpr std::array<unsigned, 3> kScaleFrequencies = {154, 841, 5};
constexpr unsigned kLowestScale = 120;
constexpr uint64_t kMeasuredColumns = 3584;

// FP8 codes have about the deviation of a block whose largest weight is the largest code.
constexpr float kFp8Deviation = 100;
constexpr uint64_t kUsualFp8Block = 128;

// Returns the index in `frequencies` into which `draw` falls, out of `draws` equally likely ones.
unsigned PickByFrequency(std::span<const unsigned> frequencies, uint64_t draw, uint64_t draws) {
  unsigned picked = 0;
  for (uint64_t left = draw * 1000 / draws; left >= frequencies[picked]; ++picked)
    left -= frequencies[picked];
  return picked;
}

// A nearly normal value for each draw, with mean 0 and deviation 1. Each is a sum of twelve uniform
// values, and is followed by its negative.
const std::vector<float>& NormalTable() {
  static const std::vector<float> table = [] {
    std::vector<float> values;
    for (uint64_t counter = 0; values.size() < kDraws;) {
      double sum = -6;
      for (int term = 0; term < 12; ++term) sum += (Scramble(counter++) >> 32) * 0x1p-32;
      values.insert(values.end(), {static_cast<float>(sum), static_cast<float>(-sum)});
    }
    return values;
  }();
  return table;
}

// A byte for each draw, holding two independent MXFP4 codes whose signs are equally likely.
const std::vector<uint8_t>& CodePairTable() {
  static const std::vector<uint8_t> table = [] {
    const auto code = [](uint64_t bits) {
      return PickByFrequency(kMagnitudeFrequencies, bits >> 33, uint64_t{1} << 31) | (bits & 8);
    };
    std::vector<uint8_t> pairs(kDraws);
    for (size_t i = 0; i < kDraws; ++i) {
      pairs[i] = code(Scramble(2 * i)) | code(Scramble(2 * i + 1)) << 4;
    }
    return pairs;
  }();
  return table;
}

// Fills `out` with a tensor's bytes from `offset`. Element i is `element` applied to a quarter of
// the hash of `key` + i / 4.
template <typename T, typename Element>
void Draw(uint64_t key, uint64_t offset, std::span<std::byte> out, Element element) {
  constexpr size_t kGroupBytes = 4 * sizeof(T);
  SLUICE_CHECK(offset % kGroupBytes == 0);
  const auto put = [&](size_t at, uint64_t bits) {
    const T value = element(bits % kDraws);
    std::memcpy(out.data() + at, &value, sizeof(T));
  };
  uint64_t counter = key + offset / kGroupBytes;
  size_t at = 0;
  for (; at + kGroupBytes <= out.size(); at += kGroupBytes) {
    const uint64_t bits = Scramble(counter++);
    put(at, bits);
    put(at + sizeof(T), bits >> 16);
    put(at + 2 * sizeof(T), bits >> 32);
    put(at + 3 * sizeof(T), bits >> 48);
  }
  for (uint64_t bits = Scramble(counter); at < out.size(); at += sizeof(T), bits >>= 16) {
    put(at, bits);
  }
}

// Gives the same bytes as Draw, but faster if `out` is long enough to repay a table of all
// outcomes.
template <typename T, typename Element>
void Fill(uint64_t key, uint64_t offset, std::span<std::byte> out, Element element) {
  if (out.size() < 4 * kDraws * sizeof(T)) return Draw<T>(key, offset, out, element);
  std::vector<T> outcomes(kDraws);
  for (size_t draw = 0; draw < kDraws; ++draw) outcomes[draw] = element(draw);
  Draw<T>(key, offset, out, [table = outcomes.data()](uint64_t draw) { return table[draw]; });
}

struct Normal {
  float mean = 0;
  float deviation = 0;
};

// A matrix is scaled so that its matmul keeps the magnitude of the input. Activations and router
// logits then stay near 1.
Normal NormalOf(const PlannedTensor& tensor) {
  switch (tensor.role) {
    case TensorRole::kEmbedding:
      return {0, 1};
    case TensorRole::kGain:
      return {1, 0.1f};
    case TensorRole::kGainLessOne:
      return {0, 0.1f};
    case TensorRole::kTableScale:
      return {1 / kFp8Deviation, 0};
    case TensorRole::kFp8Scales: {
      const float scale =
          1 / kFp8Deviation / std::sqrt(static_cast<float>(tensor.shape.back() * kUsualFp8Block));
      return {scale, scale / 10};
    }
    case TensorRole::kDecayRate:
      return {0.2f, 0.4f};
    case TensorRole::kDecayBias:  // The state then lasts from one position to hundreds.
      return {-3, 1.5f};
    case TensorRole::kBias:  // A router's bias then changes some choices, and starves no expert.
      return {0, 0.02f};
    default:
      return {0, 1 / std::sqrt(static_cast<float>(tensor.shape.back()))};
  }
}

void FillNormal(const PlannedTensor& tensor, uint64_t key, uint64_t offset,
                std::span<std::byte> out) {
  const auto value = [normal = NormalOf(tensor), table = NormalTable().data()](uint64_t draw) {
    return normal.mean + normal.deviation * table[draw];
  };
  if (tensor.dtype == DType::kF32) return Fill<float>(key, offset, out, value);
  if (tensor.dtype == DType::kE8m0) {
    return Fill<uint8_t>(key, offset, out, [value](uint64_t draw) {
      return static_cast<uint8_t>((std::bit_cast<uint32_t>(value(draw)) + 0x400000) >> 23);
    });
  }
  Fill<uint16_t>(key, offset, out, [value](uint64_t draw) {
    return static_cast<uint16_t>((std::bit_cast<uint32_t>(value(draw)) + 0x8000) >> 16);
  });
}

// Rounds normal values to E4M3. Those below its smallest normal number, 2^-6, become that number.
void FillFp8Codes(uint64_t key, uint64_t offset, std::span<std::byte> out) {
  Fill<uint8_t>(key, offset, out, [table = NormalTable().data()](uint64_t draw) {
    const float size = std::clamp(std::abs(table[draw]) * kFp8Deviation, 0x1p-6f, 448.0f);
    const uint32_t code = ((std::bit_cast<uint32_t>(size) + 0x80000) >> 20) - (120 << 3);
    return static_cast<uint8_t>(code | (table[draw] < 0 ? 0x80 : 0));
  });
}

void FillIntegers(const PlannedTensor& tensor, uint64_t offset, std::span<std::byte> out) {
  for (size_t at = 0; at < out.size(); at += sizeof(int64_t)) {
    const int64_t value = tensor.integers((offset + at) / sizeof(int64_t));
    std::memcpy(&out[at], &value, sizeof(value));
  }
}

void FillScales(const PlannedTensor& tensor, uint64_t key, uint64_t offset,
                std::span<std::byte> out) {
  // A matrix with a quarter of the columns needs weights that are twice as large.
  unsigned lowest = kLowestScale;
  for (uint64_t n = tensor.shape.back() * kMxfp4GroupColumns; 2 * n < kMeasuredColumns; n *= 4) {
    ++lowest;
  }
  Fill<uint8_t>(key, offset, out, [lowest](uint64_t draw) {
    return static_cast<uint8_t>(lowest + PickByFrequency(kScaleFrequencies, draw, kDraws));
  });
}

}  // namespace

void FillRandomWeights(const PlannedTensor& tensor, uint64_t seed, uint64_t offset,
                       std::span<std::byte> out) {
  uint64_t key = Scramble(seed);
  for (const unsigned char c : tensor.name) key = Scramble(key ^ c);

  if (tensor.role == TensorRole::kMxfp4Codes) {
    Draw<uint8_t>(key, offset, out,
                  [table = CodePairTable().data()](uint64_t draw) { return table[draw]; });
  } else if (tensor.role == TensorRole::kMxfp4Scales) {
    FillScales(tensor, key, offset, out);
  } else if (tensor.dtype == DType::kE4m3) {
    FillFp8Codes(key, offset, out);
  } else if (tensor.role == TensorRole::kIntegers) {
    FillIntegers(tensor, offset, out);
  } else {
    FillNormal(tensor, key, offset, out);
  }
  const uint64_t live = tensor.bytes() / tensor.elements() * (tensor.elements() - tensor.padding);
  std::fill(out.begin() + (std::clamp<uint64_t>(live, offset, offset + out.size()) - offset),
            out.end(), std::byte{0});
}

}  // namespace sluice
