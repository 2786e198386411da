#include "tools/bench/cpu_limits.h"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <cstring>
#include <vector>

#include "base/stopwatch.h"
#include "base/thread_pool.h"
#include "os/pages.h"
#include "tools/bench/cpu_probes.h"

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
  const cpu::Probes& loops = cpu::ProbesFor(options.isa);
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
        return loops.read_memory(slice(index), streams, prefetch_bytes);
      });
    }
  }
  return static_cast<double>(memory.size()) / BestMedianSeconds(pool, tasks, probes);
}

double MeasurePeakFlops(const CpuOptions& options) {
  constexpr size_t kTaskMultiplyAdds = 200'000'000;
  const cpu::Probes& loops = cpu::ProbesFor(options.isa);
  ThreadPool pool(options.threads);
  const size_t tasks = 32 * pool.size();
  const Probe probe = [&](size_t) { return loops.fused_multiply_adds(kTaskMultiplyAdds); };
  return 2.0 * static_cast<double>(tasks * kTaskMultiplyAdds) /
         BestMedianSeconds(pool, tasks, {probe});
}

}  // namespace sluice
