#include "engine/prefix_cache/disk_cap.h"

#include <algorithm>
#include <set>

namespace sluice {
namespace {

// The number of prefixes is bounded, since every look-up and every write goes through them all.
constexpr size_t kMaxPrefixFiles = 1024;

// The size of a set of prefixes, in which each KV block counts once.
class Tally {
 public:
  void Add(const StoredPrefix& prefix) {
    ++files_;
    bytes_ += prefix.own_bytes;
    for (const auto& [checksum, bytes] : prefix.blocks) {
      if (blocks_.emplace(prefix.scope_tag, checksum).second) bytes_ += bytes;
    }
  }
  bool Within(uint64_t cap_bytes) const { return bytes_ <= cap_bytes && files_ <= kMaxPrefixFiles; }

 private:
  size_t files_ = 0;
  uint64_t bytes_ = 0;
  std::set<std::pair<uint64_t, uint64_t>> blocks_;
};

// Returns how many prefixes of a higher rank a request saves after one of `rank`. The ends of its
// prompt and of its answer come last.
size_t SavedLater(PrefixRanks::Rank rank) {
  if (rank == PrefixRanks::kSpare) return 2;
  return rank == PrefixRanks::kExpected ? 1 : 0;
}

bool WorthWriting(const StoredPrefix& fresh, std::span<const StoredPrefix> stored,
                  uint64_t cap_bytes) {
  Tally tally;
  for (size_t i = 0; i <= SavedLater(fresh.rank); ++i) tally.Add(fresh);
  for (const StoredPrefix& each : stored) {
    // Conversations that take turns would evict the ends of each other's answers before their use.
    const bool keeps_place = each.rank == fresh.rank && each.rank == PrefixRanks::kUseful;
    if (each.rank > fresh.rank || keeps_place) tally.Add(each);
  }
  return tally.Within(cap_bytes);
}

}  // namespace

DiskPlan PlanWrite(const StoredPrefix& fresh, std::vector<StoredPrefix> stored,
                   uint64_t cap_bytes) {
  DiskPlan plan = {.write = WorthWriting(fresh, stored, cap_bytes)};
  std::ranges::sort(stored, std::greater(),
                    [](const StoredPrefix& each) { return std::pair(each.rank, each.used); });
  Tally tally;
  if (plan.write) tally.Add(fresh);
  for (const StoredPrefix& each : stored) {
    tally.Add(each);
    if (!tally.Within(cap_bytes)) plan.evicted.push_back(each.path);
  }
  return plan;
}

}  // namespace sluice
