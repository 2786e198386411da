#include "server/records.h"

#include "base/units.h"

namespace sluice::server {

std::string_view PhaseName(Phase phase) {
  constexpr std::string_view kNames[] = {"loading", "ok", "draining"};
  return kNames[static_cast<int>(phase)];
}

void Histogram::Add(double value) {
  for (size_t i = 0; i < kBounds.size(); ++i) at_most[i] += value <= kBounds[i] ? 1 : 0;
  ++count;
  sum += value;
}

// A refusal's message may quote the request, so it is for the client alone.
void Records::NoteResponse(std::string_view route, int status) {
  const MutexLock lock(mutex_);
  ++tallies_.requests[{std::string(route), status}];
  if (status >= 400) Log(fmt::format("{} {}: refused.", route, status));
}

void Records::NoteOutcome(std::string_view route, const Outcome& outcome) {
  const MutexLock lock(mutex_);
  ++tallies_.requests[{std::string(route), outcome.status}];
  tallies_.usage += outcome.usage;
  tallies_.request_seconds.Add(outcome.seconds);
  if (outcome.first_token_seconds) tallies_.first_token_seconds.Add(*outcome.first_token_seconds);
  const api::Usage& usage = outcome.usage;
  Log(fmt::format("{} {}: a prompt of {} tokens, {} of them kept; {} generated in {}; {}", route,
                  outcome.status, usage.prompt_tokens, usage.cached_tokens, usage.answer_tokens,
                  FormatDuration(outcome.seconds), outcome.ending));
}

void Records::Log(std::string line) {
  constexpr size_t kMostUntakenLines = 10000;
  if (log_.size() < kMostUntakenLines) log_.push_back(std::move(line));
}

void Records::Publish(MachineState state) {
  const MutexLock lock(mutex_);
  machine_ = std::move(state);
}

MachineState Records::machine() const {
  const MutexLock lock(mutex_);
  return machine_;
}

Tallies Records::tallies() const {
  const MutexLock lock(mutex_);
  return tallies_;
}

std::vector<std::string> Records::TakeLog() {
  const MutexLock lock(mutex_);
  return std::exchange(log_, {});
}

}  // namespace sluice::server
