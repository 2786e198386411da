// Highway compiles the loops in this file once for each instruction set, as it does the kernels.
// Their results only keep the work from being optimised away.
#include "tools/bench/cpu_limits.h"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <cstring>
#include <vector>

#include "backend/cpu/kernels.h"
#include "backend/cpu/targets.h"
#include "base/rounding.h"
#include "base/stopwatch.h"
#include "base/thread_pool.h"
#include "os/pages.h"

#ifndef HWY_COMPILE_ONLY_STATIC
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "tools/bench/cpu_limits.cc"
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

}  // namespace
}  // namespace sluice::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif

#if HWY_ONCE
#if defined(__aarch64__)
#define SLUICE_FOR_ISA(asked, loop) cpu::HWY_NAMESPACE::loop
#else
#define SLUICE_FOR_ISA(asked, loop) \
  (cpu::KernelsFor(asked).isa == Isa::kAvx512 ? cpu::N_AVX3::loop : cpu::N_AVX2::loop)
#endif

namespace sluice {
namespace {

using Probe = std::function<float(size_t task)>;

// Returns the median time of the fastest probe. The probes alternate, so that a quiet moment on a
// shared machine does not pass for a better probe.
double BestMedianSeconds(ThreadPool& pool, size_t tasks, const std::vector<Probe>& probes) {
  constexpr size_t kRounds = 7;
  std::atomic<float> sink = 0;  // Storing the results keeps the compiler from dropping the work.
  std::vector<std::vector<double>> seconds(probes.size());
  for (size_t run = 0; run < kRounds * probes.size(); ++run) {
    const size_t probe = run % probes.size();
    const Stopwatch watch;
    pool.Run(tasks, [&](size_t index, size_t) { sink = probes[probe](index); });
    seconds[probe].push_back(watch.seconds());
  }
  double best = HUGE_VAL;
  for (std::vector<double>& runs : seconds) {
    std::sort(runs.begin(), runs.end());
    best = std::min(best, runs[kRounds / 2]);
  }
  return best;
}

}  // namespace

double MeasureMemoryBandwidth(const CpuOptions& options, size_t bytes) {
  constexpr size_t kTaskBytes = 4'000'000;
  const auto read = SLUICE_FOR_ISA(options.isa, ReadMemory);
  ThreadPool pool(options.threads);
  const size_t tasks = std::max<size_t>(bytes / kTaskBytes, 1);
  const Pages memory(tasks * kTaskBytes);
  const auto slice = [&](size_t index) {
    return std::span(memory.data() + index * kTaskBytes, kTaskBytes);
  };
  // Pages that were never written would all map to the system's one page of zeros.
  pool.Run(tasks, [&](size_t index, size_t) { std::memset(slice(index).data(), 1, kTaskBytes); });

  std::vector<Probe> probes;
  for (const size_t streams : {1, 4, 8}) {
    for (const size_t prefetch_bytes : {0, 1024, 4096}) {
      probes.emplace_back([&, streams, prefetch_bytes](size_t index) {
        return read(slice(index), streams, prefetch_bytes);
      });
    }
  }
  return static_cast<double>(memory.size()) / BestMedianSeconds(pool, tasks, probes);
}

double MeasurePeakFlops(const CpuOptions& options) {
  constexpr size_t kTaskMultiplyAdds = 200'000'000;
  const auto multiply = SLUICE_FOR_ISA(options.isa, FusedMultiplyAdds);
  ThreadPool pool(options.threads);
  const size_t tasks = 32 * pool.size();
  const Probe probe = [&](size_t) { return multiply(kTaskMultiplyAdds); };
  return 2.0 * static_cast<double>(tasks * kTaskMultiplyAdds) /
         BestMedianSeconds(pool, tasks, {probe});
}

}  // namespace sluice
#endif  // HWY_ONCE
