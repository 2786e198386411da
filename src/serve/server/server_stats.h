// What the server's threads share about its state: the phase, the figures behind /metrics and
// /status, and the log lines that are not yet written.
#pragma once

#include <array>
#include <atomic>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/mutex.h"
#include "engine/generation/reply_group.h"
#include "serve/http/http.h"

namespace sluice::server {

enum class Phase { kLoading, kReady, kDraining };
// Returns the `status` that /health and /status report.
std::string_view PhaseName(Phase phase);

// A snapshot of the engine, so that other threads need not touch it.
struct EngineStats {
  PhaseStats totals;
  std::string device;
  std::optional<double> fraction_loaded;  // Set while weights load.
  size_t running = 0;
  size_t waiting = 0;
  uint64_t generated_tokens = 0;
  uint64_t prefix_written_bytes = 0;
  uint64_t memory_bytes = 0, memory_budget_bytes = 0;
  uint64_t spine_bytes = 0, expert_bytes = 0;  // In the host's memory.
  uint64_t gpu_bytes = 0, gpu_budget_bytes = 0;
  std::map<size_t, std::vector<ExpertActivity>> layers;  // For each layer that has experts.
};

struct Histogram {
  static constexpr std::array<double, 11> kBounds = {0.1, 1,   3,    10,   30,   60,
                                                     120, 300, 1000, 3600, 10800};
  std::array<uint64_t, kBounds.size()> buckets{};  // Cumulative, as in Prometheus.
  uint64_t count = 0;
  double sum = 0;

  void Add(double value);
};

struct RequestStats {
  std::map<std::pair<std::string, int>, uint64_t> counts;  // By route and status.
  api::Usage usage;
  Histogram first_token_seconds;
  Histogram request_seconds;
};

// How a request that reached the engine ended.
struct Outcome {
  uint64_t number = 0;
  int status = 200;
  std::string ending;  // For the log. It never holds any of the request's text.
  api::Usage usage;
  std::optional<double> first_token_seconds;
  double seconds = 0;
};

// Any thread may call it.
class ServerStats {
 public:
  std::atomic<Phase> phase = Phase::kLoading;

  // The first two count a request that never reached the engine, and NoteOutcome one that did. A
  // response that was cut off counts with the status 499, as in nginx, instead of 200.
  void NoteRefusal(std::string_view route, const api::Fault& fault);
  void NoteLookUp(std::string_view route, ResponseEnd end);
  void NoteOutcome(std::string_view route, Outcome outcome, ResponseEnd end);
  void Publish(EngineStats state);
  // Adds a line to the log, after the local time. It must hold none of a request's text.
  void Log(std::string_view line);
  // Returns the number by which the log calls the next request that reaches the engine.
  uint64_t TakeRequestNumber() { return ++request_count_; }

  EngineStats engine() const;
  RequestStats requests() const;
  std::vector<std::string> TakeLog();

 private:
  std::atomic<uint64_t> request_count_ = 0;
  mutable Mutex mutex_;
  EngineStats engine_ SLUICE_GUARDED_BY(mutex_);
  RequestStats requests_ SLUICE_GUARDED_BY(mutex_);
  std::vector<std::string> log_ SLUICE_GUARDED_BY(mutex_);
};

}  // namespace sluice::server
