// Divides the places for running sequences among groups of requests, so that one client's many
// choices or prompts cannot keep the others out.
#pragma once

#include <deque>
#include <map>

#include "engine/scheduler/job.h"

namespace sluice {

// It counts the jobs of each group as they are when it is made.
class GroupShares {
 public:
  GroupShares(const std::vector<JobPtr>& running, const std::deque<JobPtr>& waiting,
              size_t max_sequences);

  size_t groups() const { return counts_.size(); }
  size_t running(uint64_t group) const { return counts_.at(group).running; }
  // Whether the group has so many jobs that a pass with them is much slower than one without.
  bool IsWide(uint64_t group) const;
  bool HasWideGroup() const;
  // Whether the group has less than an equal share of the places, among all groups.
  bool IsBelowShare(uint64_t group) const;
  // Whether the group would have no more than an equal share if it took one of the places that are
  // in use. Some other group then has more than its share.
  bool IsOwedPlace(uint64_t group) const;
  // Returns the number of running jobs of the group that has the most.
  size_t MostRunning() const;

  void NoteAdmitted(uint64_t group);

 private:
  struct Count {
    size_t running = 0;
    size_t all = 0;
  };

  size_t max_sequences_;
  std::map<uint64_t, Count> counts_;
};

// Returns the `running` jobs that may be in a short side pass, now or soon. Those whose prompt
// is long, or is in another pass, cannot, so they take none of its places.
std::vector<JobPtr> WithoutLongPrompts(std::vector<JobPtr> running);

// Returns, in order, the `max_sequences` of the `running` jobs that have places. The groups choose
// in turn, each its oldest job. The other jobs keep their sequences, but stay out of passes.
std::vector<JobPtr> JobsWithPlaces(const std::vector<JobPtr>& running, size_t max_sequences);

}  // namespace sluice
