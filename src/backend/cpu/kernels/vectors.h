// Part of kernels.cc: the vector types, loads and stores that stop at the end of a row, and the
// fixed order in which a dot product is summed.

namespace hn = hwy::HWY_NAMESPACE;

constexpr Isa kIsa = HWY_TARGET == HWY_AVX3   ? Isa::kAvx512
                     : HWY_TARGET == HWY_AVX2 ? Isa::kAvx2
                                              : Isa::kNeon;
constexpr bool kWide = kIsa == Isa::kAvx512;
constexpr bool kManyRegisters = kIsa != Isa::kAvx2;  // 32 vector registers, in place of 16.
constexpr size_t kLanes = kWide ? 16 : kIsa == Isa::kAvx2 ? 8 : 4;
// A narrow vector holds only a part of the chains.
constexpr size_t kParts = kChains / kLanes;

using Floats = hn::ScalableTag<float>;
using Words = hn::RebindToUnsigned<Floats>;
using Ints = hn::RebindToSigned<Floats>;
using Vec = hn::Vec<Floats>;

#define SLUICE_UNROLL _Pragma("GCC unroll 32")
#define SLUICE_INLINE_LAMBDA HWY_ATTR __attribute__((always_inline))

HWY_INLINE Vec Zeros() { return hn::Zero(Floats()); }
HWY_INLINE Vec Splat(float value) { return hn::Set(Floats(), value); }
HWY_INLINE Vec Load(const float* from) { return hn::LoadU(Floats(), from); }
HWY_INLINE void Store(Vec v, float* to) { hn::StoreU(v, Floats(), to); }

// This Load and the Store below touch at most the first `count` floats. Other lanes load as zero.
HWY_INLINE Vec Load(const float* from, size_t count) {
  if (HWY_LIKELY(count >= kLanes)) return Load(from);
  float padded[kLanes] = {};
  std::copy_n(from, count, padded);
  return Load(padded);
}

HWY_INLINE void Store(Vec v, float* to, size_t count) {
  if (HWY_LIKELY(count >= kLanes)) return Store(v, to);
  float padded[kLanes];
  Store(v, padded);
  std::copy_n(padded, count, to);
}

// Returns an address to prefetch, which may lie past the end of any array.
HWY_INLINE const void* Offset(const void* base, size_t bytes) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr): past the end, pointer arithmetic is undefined.
  return reinterpret_cast<const void*>(reinterpret_cast<uintptr_t>(base) + bytes);
}

// Prefetches into L2, for what is needed later. The address need not be valid.
HWY_INLINE void Prefetch(const void* base, size_t offset) {
  __builtin_prefetch(Offset(base, offset), 0, 2);
}

// Prefetches into L1, for weights that go straight into registers within a microsecond.
HWY_INLINE void PrefetchNear(const void* base, size_t offset) {
  __builtin_prefetch(Offset(base, offset), 0, 3);
}

// Calls fn(std::integral_constant<size_t, count>), for a count from 1 to kMax.
template <size_t kMax, typename Fn>
HWY_INLINE void WithConstant(size_t count, const Fn& fn) {
  if constexpr (kMax > 1) {
    if (count < kMax) return WithConstant<kMax - 1>(count, fn);
  }
  fn(std::integral_constant<size_t, kMax>());
}

// Lane i of the result is the sum of floats i * kWidth ... (i + 1) * kWidth - 1, by the tree that
// adds neighbours, then neighbouring pairs, and so on. That tree is the same at any vector width.
template <size_t kWidth = kChains>
HWY_INLINE Vec FoldChains(const float* chains) {
  if constexpr (kWidth == 1) {
    return Load(chains);
  } else {
    const Vec low = FoldChains<kWidth / 2>(chains);
    const Vec high = FoldChains<kWidth / 2>(chains + kWidth / 2 * kLanes);
    return hn::Add(hn::ConcatEven(Floats(), high, low), hn::ConcatOdd(Floats(), high, low));
  }
}

// The dot product of two float vectors. Chain j takes the elements j, j + 16, j + 32, and so on.
[[maybe_unused]] float Dot(const float* a, const float* b, size_t size) {
  float chains[kChains];
  for (size_t part = 0; part < kParts; ++part) {
    Vec sum = Zeros();
    for (size_t i = part * kLanes; i < size; i += kChains) {
      sum = hn::MulAdd(Load(a + i, size - i), Load(b + i, size - i), sum);
    }
    Store(sum, chains + part * kLanes);
  }
  for (size_t width = kChains / 2; width > 0; width /= 2) {
    for (size_t i = 0; i < width; ++i) chains[i] = chains[2 * i] + chains[2 * i + 1];
  }
  return chains[0];
}
