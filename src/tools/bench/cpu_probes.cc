// Highway compiles this file once for each instruction set, as it does the kernels.
#include "tools/bench/cpu_probes.h"

#include <algorithm>

#include "backend/cpu/targets.h"
#include "base/rounding.h"

#ifndef HWY_COMPILE_ONLY_STATIC
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "tools/bench/cpu_probes.cc"
#include <hwy/foreach_target.h>
#endif
#include <hwy/highway.h>

#if defined(__aarch64__) || HWY_TARGET == HWY_AVX2 || HWY_TARGET == HWY_AVX3
HWY_BEFORE_NAMESPACE();
namespace sluice::cpu::HWY_NAMESPACE {
namespace {

#include "backend/cpu/kernels/vectors.h"

float ReadMemory(std::span<const std::byte> bytes, size_t streams, size_t prefetch_bytes) {
  constexpr size_t kLineBytes = kChains * sizeof(float);
  const size_t stream_bytes = RoundDown(bytes.size() / streams, kLineBytes);
  Vec seen = Zeros();
  for (size_t at = 0; at < stream_bytes; at += kLineBytes) {
    for (size_t stream = 0; stream < streams; ++stream) {
      const auto* line = reinterpret_cast<const float*>(&bytes[stream * stream_bytes + at]);
      if (prefetch_bytes != 0) Prefetch(line, prefetch_bytes);
      for (size_t part = 0; part < kParts; ++part) seen = hn::Or(seen, Load(line + part * kLanes));
    }
  }
  return hn::GetLane(seen);
}

// Does about `count` multiply-adds of single floats, in enough chains to hide their latency.
float FusedMultiplyAdds(size_t count) {
  constexpr size_t kIndependent = 12;
  Vec sums[kIndependent];
  SLUICE_UNROLL for (size_t i = 0; i < kIndependent; ++i) sums[i] = Splat(static_cast<float>(i));
  for (size_t done = 0; done < count; done += kIndependent * kLanes) {
    SLUICE_UNROLL for (Vec& sum : sums) sum = hn::MulAdd(sum, Splat(0.5f), Splat(0.25f));
  }
  SLUICE_UNROLL for (size_t i = 1; i < kIndependent; ++i) sums[0] = hn::Add(sums[0], sums[i]);
  return hn::GetLane(sums[0]);
}

constexpr Probes kProbes = {ReadMemory, FusedMultiplyAdds};

}  // namespace
}  // namespace sluice::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif

#if HWY_ONCE
namespace sluice::cpu {

const Probes& ProbesFor([[maybe_unused]] std::optional<Isa> isa) {
#if defined(__aarch64__)
  return HWY_NAMESPACE::kProbes;
#else
  return KernelsFor(isa).isa == Isa::kAvx512 ? N_AVX3::kProbes : N_AVX2::kProbes;
#endif
}

}  // namespace sluice::cpu
#endif
