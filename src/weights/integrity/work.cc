#include "weights/integrity/work.h"

#include <algorithm>
#include <chrono>
#include <future>

#include "base/thread_pool.h"
#include "os/stay_awake.h"

namespace sluice {

bool RunWork(const WorkOptions& options, std::string_view label, size_t count, uint64_t total_bytes,
             const std::function<void(size_t, Work&)>& task) {
  if (count == 0) return true;
  const size_t threads = std::min({options.threads, kMaxWorkThreads, count});
  const StayAwake awake;
  Work work;
  std::future<void> result = std::async(std::launch::async, [&] {
    ThreadPool(threads).Run(count, [&](size_t index, size_t) {
      try {
        if (!work.stopped) task(index, work);
      } catch (...) {
        work.stopped = true;
        throw;
      }
    });
  });
  do {
    const auto total = static_cast<double>(std::max<uint64_t>(total_bytes, 1));
    if (!options.progress(label, static_cast<double>(work.done_bytes) / total)) work.stopped = true;
  } while (result.wait_for(std::chrono::milliseconds(50)) != std::future_status::ready);
  result.get();
  return !work.stopped;
}

}  // namespace sluice
