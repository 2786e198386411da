#include "serve/server/server_stats.h"

#include <ctime>

#include <fmt/chrono.h>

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

void ServerStats::NoteRefusal(std::string_view route, const api::Fault& fault) {
  const int status = static_cast<int>(fault.status);
  Log(fmt::format("{} {}: refused: {}", route, status, fault.logged()));
  const MutexLock lock(mutex_);
  ++requests_.counts[{std::string(route), status}];
}

void ServerStats::NoteLookUp(std::string_view route, ResponseEnd end) {
  const bool cut_off = end != ResponseEnd::kSent;
  if (cut_off) Log(fmt::format("{} {}: {}", route, kCutOffStatus, CutOffText(end)));
  const MutexLock lock(mutex_);
  ++requests_.counts[{std::string(route), cut_off ? kCutOffStatus : 200}];
}

void ServerStats::NoteOutcome(std::string_view route, Outcome outcome, ResponseEnd end) {
  if (end != ResponseEnd::kSent && outcome.status == 200) {
    outcome.status = kCutOffStatus;
    outcome.ending = CutOffText(end);
  }
  const api::Usage& usage = outcome.usage;
  Log(fmt::format("#{} {} {}: a prompt of {} tokens, {} of them cached; {} generated in {}; {}",
                  outcome.number, route, outcome.status, usage.prompt_tokens, usage.cached_tokens,
                  usage.answer_tokens, FormatDuration(outcome.seconds), outcome.ending));
  const MutexLock lock(mutex_);
  ++requests_.counts[{std::string(route), outcome.status}];
  requests_.usage += usage;
  requests_.request_seconds.Add(outcome.seconds);
  if (outcome.first_token_seconds) requests_.first_token_seconds.Add(*outcome.first_token_seconds);
}

void ServerStats::Log(std::string_view line) {
  constexpr size_t kMaxUntakenLines = 10000;
  const std::time_t now = std::time(nullptr);
  std::tm local = {};
  localtime_r(&now, &local);
  const MutexLock lock(mutex_);
  if (log_.size() < kMaxUntakenLines) log_.push_back(fmt::format("{:%F %T} {}", local, line));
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
