// SLUICE_CHECK, which aborts on a broken invariant. It is apart from error.h because GPU kernels
// use it, and their compiler cannot compile fmt's checked formats.
#pragma once

namespace sluice {

[[noreturn]] void AbortOnBrokenInvariant(const char* condition, const char* file, int line);

}  // namespace sluice

// Use this for mistakes in Sluice itself, never for bad input. It stays on in release builds.
#define SLUICE_CHECK(condition) \
  ((condition) ? void(0) : ::sluice::AbortOnBrokenInvariant(#condition, __FILE__, __LINE__))
