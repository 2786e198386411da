// Prepares an image for the vision tower: scales it to the model's limits, and cuts it into
// patches.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "image/image_file.h"

namespace sluice {

// How a model's images are cut into patches. The defaults are Kimi K3's.
struct PatchRules {
  size_t side = 14;  // The side of a patch, in pixels.
  size_t merge = 2;  // A token is a square of `merge` by `merge` patches.
  size_t max_patches = 65536;
  size_t max_across = 512;  // The most patches along either side of the image.

  size_t patch_floats() const { return 3 * side * side; }
};

// An image as a model takes it. It is decoded only when `patches` is called, and at each call.
struct PreprocessedImage {
  ImageSize grid;  // The width and height in patches.
  size_t tokens = 0;
  std::string digest;       // A hash in hexadecimal, which differs whenever the patches may.
  uint64_t held_bytes = 0;  // The size of the file, which `patches` keeps in memory.
  uint64_t peak_bytes = 0;  // The peak memory of `patches`, including its result.
  // Returns the patches row by row. Each is [red, green, blue][y][x], with values from -1 to 1.
  // Throws kInput.
  std::function<std::vector<float>()> patches;
};

// Computes the sizes and the digest, and decodes no pixel.
PreprocessedImage Preprocess(const ImagePtr& file, const PatchRules& rules);

}  // namespace sluice
