// Reads and applies an image's EXIF orientation. Cameras store pixels as the sensor saw them, and
// say in that tag how to turn them upright.
#pragma once

#include <string_view>

#include "image/pixels.h"

namespace sluice::image {

// The steps from stored pixels to upright ones. The mirrors apply to the stored axes.
struct Orientation {
  bool mirrors_x = false;
  bool mirrors_y = false;
  bool swaps_axes = false;

  bool operator==(const Orientation&) const = default;
  bool upright() const { return *this == Orientation{}; }
  ImageSize UprightSize(ImageSize stored) const {
    return swaps_axes ? ImageSize{stored.height, stored.width} : stored;
  }
};

// A JPEG's EXIF data begins with this. In PNG and WebP files it is optional.
inline constexpr std::string_view kExifMark("Exif\0\0", 6);

// If `exif` is empty or damaged, or has no valid orientation, the pixels count as upright.
Orientation ReadOrientation(std::string_view exif);

Pixels TurnUpright(const Pixels& stored, Orientation orientation);

}  // namespace sluice::image
