#pragma once

#include <cstddef>
#include <cstdint>
#include <future>
#include <list>
#include <map>
#include <optional>
#include <span>
#include <string>

#include "base/background_thread.h"
#include "engine/cache_scope.h"
#include "engine/engine.h"
#include "engine/prefix_cache/prefix_folder.h"

namespace sluice {

// The states of texts that were computed before: the latest in memory, and all on disk, where a
// thread of its own writes them. A state serves only the scope that it was computed for, and
// expires 30 days after its last use.
class PrefixCache {
 public:
  // Both must outlive it.
  PrefixCache(Engine& engine, StateMemory& memory);
  ~PrefixCache();

  bool enabled() const { return memory_cap_bytes_ > 0 || folder_; }
  uint64_t memory_cap_bytes() const { return memory_cap_bytes_; }
  uint64_t bytes_written() const { return folder_ ? folder_->bytes_written() : 0; }

  // Of the longest prefix that `tokens` begin with; one that has them all needs its logits.
  size_t Longest(std::span<const TokenId> tokens, const CacheScope& scope = {},
                 size_t at_most = SIZE_MAX) const;
  // These two take a prefix's very tokens.
  bool InMemory(std::span<const TokenId> tokens, const CacheScope& scope, bool with_logits) const;
  // Absent if its file is of no use after all, and Longest then passes over it.
  std::optional<Snapshot> Get(std::span<const TokenId> tokens, const CacheScope& scope,
                              bool with_logits);

  void Add(Snapshot snapshot, const CacheScope& scope);
  // Lets go of the one that has been unused for longest. False if there is none.
  bool Evict();
  // Removes those that have expired by `now`, unless that was done within the last hour. A program
  // that runs for long must call it now and then, also while it is idle.
  void RemoveExpired(PrefixTime now = PrefixTime::clock::now());
  // Waits for the disk.
  void Flush();
  // Passes on the warnings so far.
  void Report();

 private:
  struct Kept {
    Snapshot snapshot;
    CacheScope scope;
    PrefixTime used = PrefixTime::clock::now();
    std::shared_future<void> written;  // Until then the writer holds its pieces too.
  };

  uint64_t TagOf(const CacheScope& scope) const;
  std::list<Kept>::const_iterator Find(std::span<const TokenId> tokens,
                                       const CacheScope& scope) const;
  void Keep(Kept kept);
  uint64_t KeptBytes() const;

  Engine& engine_;
  StateMemory& memory_;
  uint64_t memory_cap_bytes_;
  std::string tag_salt_;
  mutable std::map<CacheScope, uint64_t> tags_;  // Remembered, since each is slow to compute.
  std::optional<PrefixTime> last_removal_;
  std::optional<PrefixFolder> folder_;
  std::optional<BackgroundThread> writer_;
  std::list<Kept> kept_;  // The last used first.
};

}  // namespace sluice
