// Usage: print_patches MOST_PATCHES <IMAGE. Writes the grid's width and height and then the
// patches, all as floats.

#include <cstdio>
#include <iostream>
#include <iterator>

#include "base/error.h"
#include "image/preprocessed_image.h"

int main(int /*argc*/, char** argv) try {
  const auto file = std::make_shared<sluice::ImageFile>(
      "it", std::string(std::istreambuf_iterator<char>(std::cin), {}));
  const sluice::PreprocessedImage preprocessed =
      Preprocess(file, {.max_patches = std::stoul(argv[1])});
  std::vector<float> floats = preprocessed.patches();
  floats.insert(floats.begin(), {static_cast<float>(preprocessed.grid.width),
                                 static_cast<float>(preprocessed.grid.height)});
  return std::fwrite(floats.data(), sizeof(float), floats.size(), stdout) == floats.size() ? 0 : 1;
} catch (const std::exception& error) {
  std::fputs(error.what(), stderr);
  return 1;
}
