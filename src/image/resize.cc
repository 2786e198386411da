#include "image/resize.h"

#include <algorithm>
#include <cmath>
#include <vector>

namespace sluice {
namespace {

constexpr size_t kChannels = Pixels::kChannels;
// The weights are fixed-point numbers, so that every machine gives the same bytes.
constexpr int kWeightBits = 22;

// Keys's kernel, with a = -1/2.
double Cubic(double distance) {
  const double x = std::abs(distance);
  return x < 1 ? (1.5 * x - 2.5) * x * x + 1 : x < 2 ? ((2.5 - 0.5 * x) * x - 4) * x + 2 : 0;
}

// The weights of the input pixels, from `first` on, that make one output pixel along an axis.
struct Taps {
  size_t first;
  std::vector<int32_t> weights;
};

Taps TapsOf(size_t output, size_t inputs, size_t outputs) {
  const double scale = static_cast<double>(inputs) / static_cast<double>(outputs);
  const double width = std::max(scale, 1.0), centre = (static_cast<double>(output) + 0.5) * scale;
  const auto edge = [&](double at) {
    return std::min(static_cast<size_t>(std::max(std::round(at), 0.0)), inputs);
  };
  const auto weight = [&](size_t input) {
    return Cubic((static_cast<double>(input) + 0.5 - centre) / width);
  };
  Taps taps = {edge(centre - 2 * width)};
  const size_t end = edge(centre + 2 * width);
  double total = 0;
  for (size_t i = taps.first; i < end; ++i) total += weight(i);
  for (size_t i = taps.first; i < end; ++i)
    taps.weights.push_back(
        static_cast<int32_t>(std::lround(std::ldexp(weight(i) / total, kWeightBits))));
  return taps;
}

uint8_t LevelOf(int32_t sum) {
  return static_cast<uint8_t>(std::clamp((sum + (1 << (kWeightBits - 1))) >> kWeightBits, 0, 255));
}

Pixels ResizeWidth(const Pixels& from, size_t width) {
  std::vector<Taps> columns(width);
  for (size_t x = 0; x < width; ++x) columns[x] = TapsOf(x, from.size().width, width);
  Pixels to({width, from.size().height});
  for (size_t y = 0; y < from.size().height; ++y) {
    uint8_t* out = to.row(y);
    for (const auto& [first, weights] : columns) {
      int32_t sums[kChannels] = {};
      const uint8_t* in = from.row(y) + first * kChannels;
      for (const int32_t weight : weights) {
        for (int32_t& sum : sums) sum += weight * *in++;
      }
      for (const int32_t sum : sums) *out++ = LevelOf(sum);
    }
  }
  return to;
}

Pixels ResizeHeight(const Pixels& from, size_t height) {
  Pixels to({from.size().width, height});
  std::vector<int32_t> sums;
  for (size_t y = 0; y < height; ++y) {
    const Taps taps = TapsOf(y, from.size().height, height);
    sums.assign(from.row_bytes(), 0);
    for (size_t i = 0; i < taps.weights.size(); ++i) {
      const uint8_t* in = from.row(taps.first + i);
      const int32_t weight = taps.weights[i];
      for (int32_t& sum : sums) sum += weight * *in++;
    }
    std::ranges::transform(sums, to.row(y), LevelOf);
  }
  return to;
}

// Gives each colour of a pixel that is not opaque the level `change(colour, alpha)`.
template <typename Change>
void ChangeTranslucent(const Pixels& pixels, const Change& change) {
  const uint8_t* end = pixels.row(pixels.size().height);
  for (uint8_t* pixel = pixels.row(0); pixel < end; pixel += kChannels) {
    for (size_t i = 0; i < 3 && pixel[3] != 255; ++i)
      pixel[i] = static_cast<uint8_t>(change(pixel[i], pixel[3]));
  }
}

}  // namespace

Pixels Resized(Pixels from, ImageSize to) {
  if (from.size() == to) return from;
  ChangeTranslucent(from, [](int colour, int alpha) { return (colour * alpha + 127) / 255; });
  if (from.size().width != to.width) from = ResizeWidth(from, to.width);
  if (from.size().height != to.height) from = ResizeHeight(from, to.height);
  ChangeTranslucent(
      from, [](int colour, int alpha) { return std::min(255 * colour / std::max(alpha, 1), 255); });
  return from;
}

}  // namespace sluice
