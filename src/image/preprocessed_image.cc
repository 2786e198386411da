#include "image/preprocessed_image.h"

#include <algorithm>
#include <cmath>

#include "base/digest.h"
#include "base/rounding.h"
#include "image/resize.h"

namespace sluice {
namespace {

// Returns `size` scaled down, with its aspect ratio, to the limits of `rules`.
ImageSize FittedSize(ImageSize size, const PatchRules& rules) {
  const auto ratio = [](size_t a, size_t b) {
    return static_cast<double>(a) / static_cast<double>(b);
  };
  const auto across = [&](size_t pixels) { return std::max<size_t>(pixels / rules.side, 1); };
  const size_t longest = rules.max_across * rules.side;
  const double scale =
      std::min({1.0, std::sqrt(ratio(rules.max_patches, across(size.width) * across(size.height))),
                ratio(longest, size.width), ratio(longest, size.height)});
  const auto scaled = [&](size_t pixels) {
    return std::clamp<size_t>(static_cast<size_t>(static_cast<double>(pixels) * scale), 1, longest);
  };
  return {scaled(size.width), scaled(size.height)};
}

// The grey level that shows through transparent pixels, which forms a chessboard.
int Backdrop(size_t x, size_t y) { return (x / 8 + y / 8) % 2 == 0 ? 255 : 180; }

std::vector<float> CutPatches(const Pixels& pixels, ImageSize grid, const PatchRules& rules) {
  const size_t side = rules.side;
  std::vector<float> patches(grid.area() * rules.patch_floats(), -1.0f);  // Padding is black.
  for (size_t y = 0; y < pixels.size().height; ++y) {
    const uint8_t* pixel = pixels.row(y);
    for (size_t x = 0; x < pixels.size().width; ++x, pixel += Pixels::kChannels) {
      float* out = &patches[(y / side * grid.width + x / side) * rules.patch_floats() +
                            y % side * side + x % side];
      for (size_t channel = 0; channel < 3; ++channel) {
        const int level = (pixel[channel] * pixel[3] + Backdrop(x, y) * (255 - pixel[3])) / 255;
        out[channel * side * side] = static_cast<float>(2 * level - 255) / 255;
      }
    }
  }
  return patches;
}

}  // namespace

PreprocessedImage Preprocess(const ImagePtr& file, const PatchRules& rules) {
  const ImageSize size = FittedSize(file->size(), rules);
  const auto patches_across = [&](size_t pixels) {
    return DivideUp(pixels, rules.side * rules.merge) * rules.merge;
  };
  const ImageSize grid = {patches_across(size.width), patches_across(size.height)};
  Digest digest;
  digest.Add(std::as_bytes(std::span(&size, 1)));
  digest.Add(std::as_bytes(std::span(file->bytes())));
  // A prefix that was saved from the same file's unturned pixels must not match.
  if (const image::Orientation turn = file->orientation(); !turn.upright())
    digest.Add(std::as_bytes(std::span(&turn, 1)));
  // Resized holds an intermediate image that has the new width and the old height.
  const uint64_t intermediate_bytes = size.width * file->size().height * Pixels::kChannels;
  return {.grid = grid,
          .tokens = grid.area() / (rules.merge * rules.merge),
          .digest = digest.Finish(),
          .held_bytes = file->bytes().size(),
          .peak_bytes = intermediate_bytes +
                        std::max<uint64_t>(file->decoding_bytes(),
                                           grid.area() * rules.patch_floats() * sizeof(float)),
          .patches = [=] { return CutPatches(Resized(file->Decode(), size), grid, rules); }};
}

}  // namespace sluice
