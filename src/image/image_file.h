// A PNG, JPEG, WebP or GIF file in memory. Its header is checked at once, and so is that it is not
// truncated, but its pixels are decoded only on demand.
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

// It is immutable, so any threads may share it. Its errors are kInput, and begin with its name.
class ImageFile {
 public:
  // `bytes` are the file's contents, and `name` is what error messages call it.
  ImageFile(std::string name, std::string bytes);

  const std::string& name() const { return name_; }
  const std::string& bytes() const { return bytes_; }
  // The size of the upright image.
  ImageSize size() const { return orientation_.UprightSize(size_); }
  image::Orientation orientation() const { return orientation_; }
  // The peak memory of Decode, including its result.
  uint64_t decoding_bytes() const { return decoding_bytes_; }

  // Returns the upright image. No gamma or colour profile is applied.
  Pixels Decode() const;

 private:
  std::string name_;
  std::string bytes_;
  const image::Codec* codec_ = nullptr;
  ImageSize size_;  // The size as stored, before `orientation_` is applied.
  image::Orientation orientation_;
  uint64_t decoding_bytes_ = 0;
};

using ImagePtr = std::shared_ptr<const ImageFile>;

}  // namespace sluice
