// Runs long jobs over a model's files, such as hashing them: on a few threads, with a progress
// report and a way to stop.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <string_view>

namespace sluice {

// Called on the caller's thread, many times a second. Returning false stops the work, of which the
// finished part stays.
using WorkProgress = std::function<bool(std::string_view label, double fraction_done)>;

struct WorkOptions {
  size_t threads = 1;
  WorkProgress progress = [](std::string_view, double) { return true; };
};

// SHA-256 takes a core for every 1.5 GB/s. Many more streams would make a hard disk seek.
inline constexpr size_t kMaxWorkThreads = 6;

// What the threads of one long task share.
struct Work {
  std::atomic<uint64_t> done_bytes = 0;
  std::atomic<bool> stopped = false;
};

// Runs task(0) ... task(count - 1) on a few threads, and reports their progress. Returns false if
// the work was stopped. The first error stops the other tasks, and is thrown.
bool RunWork(const WorkOptions& options, std::string_view label, size_t count, uint64_t total_bytes,
             const std::function<void(size_t index, Work&)>& task);

}  // namespace sluice
