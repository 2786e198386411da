#include "image/image_file.h"

#include <algorithm>

#include "base/refusal.h"
#include "image/codec.h"

namespace sluice {
namespace {

const image::Codec& CodecOf(std::string_view file) {
  const auto has = [&](size_t at, std::string_view mark) {
    return file.substr(std::min(at, file.size())).starts_with(mark);
  };
  if (has(0, "\x89PNG")) return image::kPng;
  if (has(0, "\xff\xd8\xff")) return image::kJpeg;
  if (has(0, "RIFF") && has(8, "WEBP")) return image::kWebp;
  if (has(0, "GIF8")) return image::kGif;
  if (file.empty()) Fail(ErrorKind::kInput, "is empty. Save or send it again.");
  const char* kind = has(0, "%PDF") ? "a PDF, " : has(4, "ftyp") ? "HEIC, AVIF or a video, " : "";
  Fail(ErrorKind::kInput, "is {}not a PNG, JPEG, WebP or GIF image. Convert it to one of those.",
       kind);
}

// Runs `work`, and puts `name` in front of the message of any kInput error.
template <typename Work>
void WithNameInErrors(const std::string& name, const Work& work) {
  try {
    work();
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::kInput) throw;
    RefuseInput("{} {}", name, error.what());
  }
}

}  // namespace

ImageFile::ImageFile(std::string name, std::string bytes)
    : name_(std::move(name)), bytes_(std::move(bytes)) {
  WithNameInErrors(name_, [&] {
    codec_ = &CodecOf(bytes_);
    const image::Header header = codec_->inspect(bytes_);
    size_ = header.size;
    if (std::max(size_.width, size_.height) > kMaxImageSide || size_.area() > kMaxImagePixels) {
      Fail(ErrorKind::kInput,
           "claims {} x {} pixels; the limits are {} on a side and {} million in all. Scale it "
           "down.",
           size_.width, size_.height, kMaxImageSide, kMaxImagePixels / 1'000'000);
    }
    if (!header.has_end) image::FailTruncated();
    orientation_ = header.orientation;
    // The upright copy is made after the library has freed its own memory.
    const size_t copy_bytes_per_pixel = orientation_.upright() ? 0 : Pixels::kChannels;
    decoding_bytes_ = size_.area() * (Pixels::kChannels + std::max(header.working_bytes_per_pixel,
                                                                   copy_bytes_per_pixel));
  });
}

Pixels ImageFile::Decode() const {
  Pixels pixels(size_);
  WithNameInErrors(name_, [&] { codec_->decode(bytes_, pixels); });
  if (orientation_.upright()) return pixels;
  return image::TurnUpright(pixels, orientation_);
}

}  // namespace sluice
