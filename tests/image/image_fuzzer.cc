// Any bytes, as an image's file or its data URL.

#include <algorithm>

#include "base/error.h"
#include "image/data_url.h"
#include "image/preprocessed_image.h"

namespace sluice {
namespace {

void Check(const std::string& bytes) try {
  const ImagePtr file = bytes.starts_with("data") ? ImageFromDataUrl("it", bytes)
                                                  : std::make_shared<ImageFile>("it", bytes);
  if (file->size().area() > 1 << 16) return;
  const PatchRules rules = {.max_patches = 4, .max_across = 4};
  const PreprocessedImage preprocessed = Preprocess(file, rules);
  const std::vector<float> patches = preprocessed.patches();
  SLUICE_CHECK(preprocessed.tokens > 0 &&
               patches.size() == 4 * preprocessed.tokens * rules.patch_floats());
  SLUICE_CHECK(std::ranges::all_of(patches, [](float x) { return -1 <= x && x <= 1; }));
} catch (const Error& error) {
  SLUICE_CHECK(error.kind() == ErrorKind::kInput);
}

}  // namespace
}  // namespace sluice

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  sluice::Check({reinterpret_cast<const char*>(data), size});
  return 0;
}
