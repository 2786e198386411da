// Shows whether AVX code has left the upper halves of this thread's vector registers in use, which
// slows all later SSE code on Intel's processors.
#pragma once

#ifdef __x86_64__
#include <cpuid.h>
#endif

namespace sluice::test {

#ifdef __x86_64__
inline bool CanSeeWideVectors() {
  constexpr unsigned kXsaveLeaf = 0xd, kHasXgetbv1 = 1 << 2;
  unsigned a = 0, b = 0, c = 0, d = 0;
  return __get_cpuid_count(kXsaveLeaf, 1, &a, &b, &c, &d) != 0 && (a & kHasXgetbv1) != 0;
}

inline bool WideVectorsInUse() {
  constexpr unsigned kUpperYmm = 1 << 2, kUpperZmm = 1 << 6;
  unsigned low = 0, high = 0;
  asm volatile("xgetbv" : "=a"(low), "=d"(high) : "c"(1) : "memory");
  return (low & (kUpperYmm | kUpperZmm)) != 0;
}
#else
inline bool CanSeeWideVectors() { return false; }
inline bool WideVectorsInUse() { return false; }
#endif

}  // namespace sluice::test
