#include <webp/decode.h>

#include <cstring>

#include "image/codec.h"

namespace sluice::image {
namespace {

const uint8_t* BytesOf(std::string_view file) {
  return reinterpret_cast<const uint8_t*>(file.data());
}

// Returns the EXIF chunk's data, or nothing. Chunks follow the RIFF header, each with its name and
// length, and padded to an even length.
std::string_view FindWebpExif(std::string_view file) {
  constexpr size_t kRiffHeaderBytes = 12, kHeadBytes = 8;
  for (size_t at = kRiffHeaderBytes; at + kHeadBytes <= file.size();) {
    uint32_t length = 0;
    std::memcpy(&length, &file[at + 4], sizeof length);
    if (file.substr(at, 4) == "EXIF") return file.substr(at + kHeadBytes, length);
    at += kHeadBytes + length + length % 2;
  }
  return {};
}

Header InspectWebp(std::string_view file) {
  WebPBitstreamFeatures features;
  const VP8StatusCode status = WebPGetFeatures(BytesOf(file), file.size(), &features);
  if (status == VP8_STATUS_NOT_ENOUGH_DATA) FailTruncated();
  if (status != VP8_STATUS_OK) FailDamaged("its header is damaged");
  if (features.has_animation != 0)
    Fail(ErrorKind::kInput, "is an animation. Send one of its frames.");
  uint32_t riff_bytes = 0;  // The file's length without its first eight bytes.
  std::memcpy(&riff_bytes, file.data() + 4, sizeof riff_bytes);
  return {{static_cast<size_t>(features.width), static_cast<size_t>(features.height)},
          /*working_bytes_per_pixel=*/5,
          riff_bytes <= file.size() - 8,
          ReadOrientation(FindWebpExif(file))};
}

void DecodeWebp(std::string_view file, const Pixels& out) {
  if (WebPDecodeRGBAInto(BytesOf(file), file.size(), out.row(0),
                         out.size().height * out.row_bytes(),
                         static_cast<int>(out.row_bytes())) == nullptr)
    FailDamaged("its data is damaged");
}

}  // namespace

const Codec kWebp = {InspectWebp, DecodeWebp};

}  // namespace sluice::image
