// Tells Highway which instruction sets to compile for. It must come before Highway's own headers.
#pragma once

#if defined(__aarch64__)
// Every 64-bit Arm CPU has NEON. SVE's vectors have no size that the compiler knows.
#define HWY_DISABLED_TARGETS (HWY_SVE | HWY_SVE2 | HWY_SVE_256 | HWY_SVE2_128)
#define HWY_COMPILE_ONLY_STATIC
#else
// The older targets do not fuse the multiply-add, and the newer ones add nothing that we use.
#define HWY_DISABLED_TARGETS (~(HWY_AVX2 | HWY_AVX3 | HWY_EMU128 | HWY_SCALAR))
#endif
