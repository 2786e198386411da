#pragma once

#include <condition_variable>
#include <functional>
#include <list>
#include <memory>
#include <optional>
#include <string>

#include "base/mutex.h"
#include "engine/scheduler/scheduler.h"
#include "serve/server/in_flight_request.h"
#include "serve/server/options.h"

namespace sluice::server {

enum class RunState {
  kServe,
  kDrain,  // Answer those that have come, and take no more.
  kStop,   // End them with an error.
};

// Whoever runs the server. All are called on the thread that does.
struct Callbacks {
  std::function<RunState()> wanted_state;
  std::function<void(Task, double fraction_done)> progress;
  std::function<void()> on_ready;
  std::function<void(const std::string&)> log;
};

// The engine's side of the server: it starts the calls that arrive, and keeps the scheduler going.
class Dispatcher {
 public:
  // `queue` counts all requests that have not been answered. The scheduler's jobs point into the
  // dispatcher, so the scheduler must be destroyed first. All other arguments must outlive it.
  Dispatcher(Scheduler& scheduler, const ModelRunner& runner, MemoryPlanner& memory,
             const Quota& queue, ServerStats& stats, const Options& options);

  // What it has set aside for requests.
  size_t request_memory_bytes() const { return request_memory_.size().host; }
  // Limits the memory that is planned for the answers of all requests, so that a request is refused
  // before it starts rather than fails midway. Only what answers do take is withheld from weights.
  Quota& planned_answers() { return planned_answers_; }

  // From any thread.
  void Post(std::unique_ptr<InFlightRequest> in_flight);
  // Loads the weights, and serves until it is ordered not to. Throws Error if the engine is of no
  // more use.
  void Run(const Callbacks& callbacks);

 private:
  using InFlightRequests = std::list<std::shared_ptr<InFlightRequest>>;

  // All but the scheduler's work, so it may be called from within that.
  void Poll(const Callbacks& callbacks);
  void ChangeState(RunState state, const Callbacks& callbacks);
  void StartArrivals();
  void AwaitArrival();
  EngineStats CollectStats();
  bool ended() const { return state_ != RunState::kServe && queue_.used() == 0; }

  Scheduler& scheduler_;
  const ModelRunner& runner_;
  const MemoryPlanner& memory_;
  const Quota& queue_;
  ServerStats& stats_;
  const Options& options_;
  MemoryBudget::Claim request_memory_;
  Quota planned_answers_;

  Mutex mutex_;
  std::condition_variable arrived_;
  InFlightRequests arrivals_ SLUICE_GUARDED_BY(mutex_);

  RunState state_ = RunState::kServe;
  std::optional<Error> fatal_;
  std::optional<double> fraction_loaded_;
  uint64_t generated_tokens_ = 0;
  Stopwatch since_stats_;
  InFlightRequests in_flight_;
};

}  // namespace sluice::server
