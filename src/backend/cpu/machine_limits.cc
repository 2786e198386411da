#include "backend/cpu/machine_limits.h"

#include <algorithm>
#include <atomic>
#include <cstring>
#include <vector>

#include "backend/cpu/kernels.h"
#include "base/stopwatch.h"
#include "base/thread_pool.h"
#include "io/pages.h"

namespace sluice {
namespace {

// The median of five runs.
double Seconds(ThreadPool& pool, size_t tasks, const std::function<float(size_t)>& task) {
  std::atomic<float> kept = 0;
  std::vector<double> seconds(5);
  for (double& taken : seconds) {
    const Stopwatch watch;
    pool.Run(tasks, [&](size_t index, size_t) { kept = task(index); });
    taken = watch.seconds();
  }
  std::sort(seconds.begin(), seconds.end());
  return seconds[seconds.size() / 2];
}

}  // namespace

double MeasureMemoryBandwidth(const CpuOptions& options, size_t bytes) {
  constexpr size_t kTaskBytes = 4'000'000;
  const cpu::Kernels& kernels = cpu::KernelsFor(options.isa);
  ThreadPool pool(options.threads);
  const size_t tasks = std::max<size_t>(bytes / kTaskBytes, 1);
  const Pages memory(tasks * kTaskBytes);
  const auto share = [&](size_t index) {
    return std::span(memory.data() + index * kTaskBytes, kTaskBytes);
  };
  // Pages never written would all be the one page of zeros.
  pool.Run(tasks, [&](size_t index, size_t) { std::memset(share(index).data(), 1, kTaskBytes); });

  double best = 0;
  for (const size_t streams : {1, 4, 8}) {
    for (const size_t prefetch_bytes : {0, 1024, 4096}) {
      const double seconds = Seconds(pool, tasks, [&](size_t index) {
        return kernels.read_memory(share(index), streams, prefetch_bytes);
      });
      best = std::max(best, static_cast<double>(memory.size()) / seconds);
    }
  }
  return best;
}

double MeasurePeakFlops(const CpuOptions& options) {
  constexpr size_t kTaskMultiplyAdds = 200'000'000;
  const cpu::Kernels& kernels = cpu::KernelsFor(options.isa);
  ThreadPool pool(options.threads);
  const size_t tasks = 32 * pool.size();
  return 2.0 * static_cast<double>(tasks * kTaskMultiplyAdds) / Seconds(pool, tasks, [&](size_t) {
           return kernels.fused_multiply_adds(kTaskMultiplyAdds);
         });
}

}  // namespace sluice
