// Decides whether a prefix is worth writing under the cap on disk space, and which files must go.
#pragma once

#include <filesystem>
#include <vector>

#include "engine/prefix_cache/retention.h"

namespace sluice {

// What the cap counts of one prefix.
struct StoredPrefix {
  std::filesystem::path path;
  PrefixRanks::Rank rank = PrefixRanks::kSpare;
  PrefixTime used;
  uint64_t own_bytes = 0;
  uint64_t scope_tag = 0;
  // The checksum and the size of each KV block, which other prefixes of the scope may have too.
  std::vector<std::pair<uint64_t, uint64_t>> blocks;
};

struct DiskPlan {
  bool write = false;
  std::vector<std::filesystem::path> evicted;
};

// `fresh` is written only if it fits beside the `stored` prefixes that outrank it, and beside those
// that its own request has yet to save. Otherwise it would soon be evicted, without a use.
DiskPlan PlanWrite(const StoredPrefix& fresh, std::vector<StoredPrefix> stored, uint64_t cap_bytes);

}  // namespace sluice
