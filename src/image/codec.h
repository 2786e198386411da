// The interface of the GIF, JPEG, PNG and WebP decoders, each of which wraps its format's library.
// Only ImageFile calls them. It puts the image's name in front of their errors, whose messages
// therefore begin with a verb.
#pragma once

#include <csetjmp>
#include <string_view>

#include "base/error.h"
#include "image/orientation.h"
#include "image/pixels.h"

namespace sluice::image {

struct Header {
  ImageSize size;                      // The size as stored, before `orientation` is applied.
  size_t working_bytes_per_pixel = 0;  // The most memory that the library needs while it decodes.
  bool has_end = false;                // False if the file is truncated.
  Orientation orientation;
};

struct Codec {
  Header (*inspect)(std::string_view file);                  // Decodes no pixel.
  void (*decode)(std::string_view file, const Pixels& out);  // `out` has the header's size.
};

extern const Codec kGif, kJpeg, kPng, kWebp;

[[noreturn]] inline void FailTruncated() {
  Fail(ErrorKind::kInput, "is cut off before its end. Save or send it again.");
}

[[noreturn]] inline void FailDamaged(std::string_view cause) {
  Fail(ErrorKind::kInput, "cannot be decoded: {}. Save or send it again.", cause);
}

// Runs `work`, and returns false if the library left it by a longjmp to `exit`. So `work` must hold
// nothing with a destructor.
template <typename Work>
bool RunCatchingLongjmp(std::jmp_buf& exit, const Work& work) {
  if (setjmp(exit) != 0) return false;  // NOLINT(modernize-avoid-setjmp-longjmp)
  work();
  return true;
}

}  // namespace sluice::image
