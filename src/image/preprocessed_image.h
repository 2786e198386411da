#pragma once

#include <functional>
#include <string>
#include <vector>

#include "image/image_file.h"

namespace sluice {

// How a model wants images cut up. These are Kimi K3's.
struct PatchRules {
  size_t side = 14;  // Of a patch, in pixels.
  size_t merge = 2;  // A token is a square of so many patches on a side.
  size_t max_patches = 65536;
  size_t max_across = 512;

  size_t patch_floats() const { return 3 * side * side; }
};

// An image as a model takes it. It is decoded only if its patches are asked for.
struct PreprocessedImage {
  ImageSize grid;  // In patches.
  size_t tokens = 0;
  std::string digest;         // In hexadecimal. It differs wherever the patches may.
  uint64_t held_bytes = 0;    // By this.
  uint64_t making_bytes = 0;  // The most that `patches` takes, with its result.
  // By rows; each is [red, green, blue][y][x], from -1 to 1. Throws kInput.
  std::function<std::vector<float>()> patches;
};

PreprocessedImage Preprocess(const ImagePtr& file, const PatchRules& rules);

}  // namespace sluice
