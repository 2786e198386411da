#pragma once

#include <memory>
#include <string>

#include "image/orientation.h"
#include "image/pixels.h"

namespace sluice {
namespace image {
struct Codec;
}

inline constexpr size_t kMaxImagePixels = 128'000'000;
inline constexpr size_t kMaxImageSide = 65'500;

// A PNG, JPEG or WebP file whose header is sound and whose end is there. Immutable. Its errors are
// kInput, and begin with its name.
class ImageFile {
 public:
  // Decodes no pixel.
  ImageFile(std::string name, std::string bytes);

  const std::string& name() const { return name_; }
  const std::string& bytes() const { return bytes_; }
  // The size of the upright image.
  ImageSize size() const { return orientation_.UprightSize(size_); }
  image::Orientation orientation() const { return orientation_; }
  // The most that Decode holds, with its result.
  uint64_t decoding_bytes() const { return decoding_bytes_; }

  // Returns the upright image. No gamma or colour profile is applied.
  Pixels Decode() const;

 private:
  std::string name_;
  std::string bytes_;
  const image::Codec* codec_ = nullptr;
  ImageSize size_;  // As stored.
  image::Orientation orientation_;
  uint64_t decoding_bytes_ = 0;
};

using ImagePtr = std::shared_ptr<const ImageFile>;

}  // namespace sluice
