#pragma once

// Apart from error.h, since kernels use it and nvcc cannot compile fmt's checked formats.
namespace sluice {

[[noreturn]] void AbortOnBrokenInvariant(const char* condition, const char* file, int line);

}  // namespace sluice

// For our own mistakes, never for bad input. Stays on in release builds.
#define SLUICE_CHECK(condition) \
  ((condition) ? void(0) : ::sluice::AbortOnBrokenInvariant(#condition, __FILE__, __LINE__))
