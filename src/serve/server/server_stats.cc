#include "serve/server/server_stats.h"

#include "base/units.h"

namespace sluice::server {
namespace {

constexpr int kCutOffStatus = 499;

std::string CutOffText(ResponseEnd end) {
  return fmt::format("the response was cut off, since {}.",
                     end == ResponseEnd::kHungUp ? "the client hung up"
                     : end == ResponseEnd::kTimedOut
                         ? "the client read nothing for the --idle-timeout"
                         : "the server was stopped");
}

}  // namespace

std::string_view PhaseName(Phase phase) {
  constexpr std::string_view kNames[] = {"loading", "ok", "draining"};
  return kNames[static_cast<int>(phase)];
}

void Histogram::Add(double value) {
  for (size_t i = 0; i < kBounds.size(); ++i) buckets[i] += value <= kBounds[i] ? 1 : 0;
  ++count;
  sum += value;
}

// A refusal's message may quote the request, so it is not logged.
void ServerStats::NoteResponse(std::string_view route, int status, ResponseEnd end) {
  const bool cut_off = end != ResponseEnd::kSent;
  if (cut_off) status = kCutOffStatus;
  const MutexLock lock(mutex_);
  ++requests_.counts[{std::string(route), status}];
  if (status >= 400)
    Log(fmt::format("{} {}: {}", route, status, cut_off ? CutOffText(end) : "refused."));
}

void ServerStats::NoteOutcome(std::string_view route, Outcome outcome, ResponseEnd end) {
  if (end != ResponseEnd::kSent && outcome.status == 200) {
    outcome.status = kCutOffStatus;
    outcome.ending = CutOffText(end);
  }
  const MutexLock lock(mutex_);
  ++requests_.counts[{std::string(route), outcome.status}];
  requests_.usage += outcome.usage;
  requests_.request_seconds.Add(outcome.seconds);
  if (outcome.first_token_seconds) requests_.first_token_seconds.Add(*outcome.first_token_seconds);
  const api::Usage& usage = outcome.usage;
  Log(fmt::format("{} {}: a prompt of {} tokens, {} of them cached; {} generated in {}; {}", route,
                  outcome.status, usage.prompt_tokens, usage.cached_tokens, usage.answer_tokens,
                  FormatDuration(outcome.seconds), outcome.ending));
}

void ServerStats::Log(std::string line) {
  constexpr size_t kMaxUntakenLines = 10000;
  if (log_.size() < kMaxUntakenLines) log_.push_back(std::move(line));
}

void ServerStats::Publish(EngineStats state) {
  const MutexLock lock(mutex_);
  engine_ = std::move(state);
}

EngineStats ServerStats::engine() const {
  const MutexLock lock(mutex_);
  return engine_;
}

RequestStats ServerStats::requests() const {
  const MutexLock lock(mutex_);
  return requests_;
}

std::vector<std::string> ServerStats::TakeLog() {
  const MutexLock lock(mutex_);
  return std::exchange(log_, {});
}

}  // namespace sluice::server
