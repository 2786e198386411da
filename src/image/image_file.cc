#include "image/image_file.h"

#include <algorithm>
#include <deque>
#include <span>
#include <utility>

#include "base/digest.h"
#include "base/mutex.h"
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

// The files whose pixels have turned out to be damaged. Only decoding shows that, and a client
// sends an image again with every turn, so the next time such a file is refused when it is opened.
class DamagedFiles {
 public:
  void Add(std::string_view file) {
    constexpr size_t kMaxFiles = 1024;
    const MutexLock lock(mutex_);
    if (files_.size() == kMaxFiles) files_.pop_front();
    files_.emplace_back(file.size(), DigestOf(file));
  }

  bool Has(std::string_view file) const {
    const MutexLock lock(mutex_);
    // The sizes spare nearly every other file the hashing.
    return std::ranges::count(files_, file.size(), &Key::first) > 0 &&
           std::ranges::count(files_, Key(file.size(), DigestOf(file))) > 0;
  }

 private:
  using Key = std::pair<size_t, std::string>;

  static std::string DigestOf(std::string_view file) {
    Digest digest;
    digest.Add(std::as_bytes(std::span(file)));
    return digest.Finish();
  }

  mutable Mutex mutex_;
  std::deque<Key> files_ SLUICE_GUARDED_BY(mutex_);
};

DamagedFiles& KnownDamaged() {
  static DamagedFiles files;
  return files;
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
    if (KnownDamaged().Has(bytes_)) image::FailDamaged("its data is damaged");
    orientation_ = header.orientation;
    // The upright copy is made after the library has freed its own memory.
    const size_t copy_bytes_per_pixel = orientation_.upright() ? 0 : Pixels::kChannels;
    decoding_bytes_ = size_.area() * (Pixels::kChannels + std::max(header.working_bytes_per_pixel,
                                                                   copy_bytes_per_pixel));
  });
}

Pixels ImageFile::Decode() const {
  Pixels pixels(size_);
  try {
    WithNameInErrors(name_, [&] { codec_->decode(bytes_, pixels); });
  } catch (const Refusal&) {
    KnownDamaged().Add(bytes_);
    throw;
  }
  if (orientation_.upright()) return pixels;
  return image::TurnUpright(pixels, orientation_);
}

}  // namespace sluice
