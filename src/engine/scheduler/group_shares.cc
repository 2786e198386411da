#include "engine/scheduler/group_shares.h"

#include <numeric>

#include "engine/scheduler/side_credit.h"

namespace sluice {
namespace {

// A decode pass of this many rows takes less than twice as long as that of one row.
constexpr size_t kMaxNarrowJobs = 4;

}  // namespace

GroupShares::GroupShares(const std::vector<JobPtr>& running, const std::deque<JobPtr>& waiting,
                         size_t max_sequences)
    : max_sequences_(max_sequences) {
  for (const JobPtr& job : waiting) ++counts_[job->group()].all;
  for (const JobPtr& job : running) {
    ++counts_[job->group()].all;
    NoteAdmitted(job->group());
  }
}

void GroupShares::NoteAdmitted(uint64_t group) { ++counts_[group].running; }

bool GroupShares::IsWide(uint64_t group) const {
  const auto found = counts_.find(group);
  return group != 0 && found != counts_.end() && found->second.all > kMaxNarrowJobs;
}

bool GroupShares::HasWideGroup() const {
  return std::ranges::any_of(counts_, [&](const auto& each) { return IsWide(each.first); });
}

bool GroupShares::IsBelowShare(uint64_t group) const {
  return running(group) < std::max<size_t>(max_sequences_ / groups(), 1);
}

bool GroupShares::IsOwedPlace(uint64_t group) const {
  size_t places = 0, holders = 0;
  for (const auto& [each, count] : counts_) {
    places += count.running;
    holders += count.running > 0 || each == group ? 1 : 0;
  }
  return running(group) < std::min(places, max_sequences_) / std::max<size_t>(holders, 1);
}

size_t GroupShares::MostRunning() const {
  size_t most = 0;
  for (const auto& [group, count] : counts_) most = std::max(most, count.running);
  return most;
}

std::vector<JobPtr> WithoutLongPrompts(std::vector<JobPtr> running) {
  std::erase_if(running, [](const JobPtr& job) {
    if (job->state() == Job::State::kInBatch) return !job->answering();
    return job->prefilling() &&
           job->tokens().size() > job->computed() + MaxPromptRows(SideClass::kShort);
  });
  return running;
}

std::vector<JobPtr> JobsWithPlaces(const std::vector<JobPtr>& running, size_t max_sequences) {
  if (running.size() <= max_sequences) return running;
  std::map<uint64_t, size_t> counts;
  std::vector<size_t> turns(running.size()), order(running.size());
  for (size_t i = 0; i < running.size(); ++i) turns[i] = counts[running[i]->group()]++;
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](size_t i) { return turns[i]; });
  order.resize(max_sequences);
  std::ranges::sort(order);
  std::vector<JobPtr> placed;
  placed.reserve(order.size());
  for (const size_t i : order) placed.push_back(running[i]);
  return placed;
}

}  // namespace sluice
