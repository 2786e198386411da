#pragma once

#include <csetjmp>
#include <string_view>

#include "base/error.h"
#include "image/orientation.h"
#include "image/pixels.h"

// One file format each, through its library. An Error's message continues the image's name.
namespace sluice::image {

struct Header {
  ImageSize size;                      // As stored.
  size_t working_bytes_per_pixel = 0;  // The library's own, at most.
  bool has_end = false;
  Orientation orientation;
};

struct Codec {
  Header (*inspect)(std::string_view file);
  void (*decode)(std::string_view file, const Pixels& out);
};

extern const Codec kJpeg, kPng, kWebp;

[[noreturn]] inline void FailCutOff() {
  Fail(ErrorKind::kInput, "is cut off before its end. Save or send it again.");
}

[[noreturn]] inline void FailDamaged(std::string_view cause) {
  Fail(ErrorKind::kInput, "cannot be decoded: {}. Save or send it again.", cause);
}

// False if the library jumped out of `work`, which must therefore hold nothing with a destructor.
template <typename Work>
bool Survives(std::jmp_buf& exit, const Work& work) {
  if (setjmp(exit) != 0) return false;  // NOLINT(modernize-avoid-setjmp-longjmp)
  work();
  return true;
}

}  // namespace sluice::image
