#include "image/orientation.h"

#include <libexif/exif-data.h>

#include <cstring>
#include <iterator>
#include <memory>
#include <new>
#include <string>

namespace sluice::image {
namespace {

// libexif looks no further, since a JPEG's segment holds no more.
constexpr size_t kMaxExifBytes = 0xffff;

// The meanings of the tag's values 1 to 8.
constexpr Orientation kOrientations[] = {
    {},
    {.mirrors_x = true},
    {.mirrors_x = true, .mirrors_y = true},
    {.mirrors_y = true},
    {.swaps_axes = true},
    {.mirrors_y = true, .swaps_axes = true},
    {.mirrors_x = true, .mirrors_y = true, .swaps_axes = true},
    {.mirrors_x = true, .swaps_axes = true},
};

}  // namespace

Orientation ReadOrientation(std::string_view exif) {
  if (exif.starts_with(kExifMark)) exif.remove_prefix(kExifMark.size());
  if (exif.empty()) return {};
  const std::string marked = std::string(kExifMark).append(exif.substr(0, kMaxExifBytes));
  const std::unique_ptr<ExifData, void (*)(ExifData*)> data(
      exif_data_new_from_data(reinterpret_cast<const unsigned char*>(marked.data()),
                              static_cast<unsigned>(marked.size())),
      exif_data_unref);
  if (data == nullptr) throw std::bad_alloc();
  // Only the first directory counts. The next describes the thumbnail, which may have an
  // orientation of its own.
  const ExifEntry* entry = exif_content_get_entry(data->ifd[EXIF_IFD_0], EXIF_TAG_ORIENTATION);
  if (entry == nullptr) return {};
  const ExifByteOrder order = exif_data_get_byte_order(data.get());
  size_t value = 0;
  if (entry->format == EXIF_FORMAT_SHORT && entry->size >= sizeof(ExifShort))
    value = exif_get_short(entry->data, order);
  if (entry->format == EXIF_FORMAT_LONG && entry->size >= sizeof(ExifLong))
    value = exif_get_long(entry->data, order);
  return value >= 1 && value <= std::size(kOrientations) ? kOrientations[value - 1] : Orientation{};
}

Pixels TurnUpright(const Pixels& stored, Orientation orientation) {
  const auto [width, height] = stored.size();
  Pixels upright(orientation.UprightSize(stored.size()));
  for (size_t y = 0; y < height; ++y) {
    const uint8_t* from = stored.row(orientation.mirrors_y ? height - 1 - y : y);
    for (size_t x = 0; x < width; ++x) {
      uint8_t* to = orientation.swaps_axes ? upright.row(x) + y * Pixels::kChannels
                                           : upright.row(y) + x * Pixels::kChannels;
      std::memcpy(to, from + (orientation.mirrors_x ? width - 1 - x : x) * Pixels::kChannels,
                  Pixels::kChannels);
    }
  }
  return upright;
}

}  // namespace sluice::image
