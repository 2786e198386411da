#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/mutex.h"
#include "base/stopwatch.h"
#include "engine/prefix_cache/prefix_file.h"
#include "weights/integrity/saved_texts.h"

namespace sluice {

using PrefixTime = std::filesystem::file_time_type;

// The prefixes saved on disk for one model, which other processes may use too. Nothing here throws
// for a file: trouble becomes a warning. One thread may write while another does the rest.
// A file's modification time is its last use, and a block is never older than a prefix that has it.
class PrefixFolder {
 public:
  PrefixFolder(Storage& storage, std::filesystem::path folder, const PrefixOrigin& origin,
               uint64_t cap_bytes);

  // Of the longest prefix that `tokens` begin with; one that has them all needs its logits.
  size_t Longest(std::span<const TokenId> tokens, uint64_t scope_tag, size_t at_most) const;
  // Null unless it has these very tokens.
  std::optional<PrefixHeader> Find(std::span<const TokenId> tokens, uint64_t scope_tag) const;
  // Marks it as used, so that it expires later and the cap removes others first.
  void Touch(std::span<const TokenId> tokens, uint64_t scope_tag);
  // Into the pieces of `snapshot`. If that fails, the prefix is forgotten.
  bool Read(const PrefixHeader& header, const Snapshot& snapshot);

  // Removes those that have been unused for longest, as the cap requires.
  void Write(const Snapshot& snapshot, uint64_t scope_tag);
  // Removes the prefixes that have expired by `now`, and the blocks that no other prefix has. It is
  // for the thread that writes.
  void RemoveExpired(PrefixTime now);

  uint64_t bytes_written() const { return bytes_written_; }
  std::vector<std::string> TakeWarnings();

 private:
  struct Entry {
    PrefixHeader header;
    uint64_t bytes;
    PrefixTime used;
  };
  using Entries = std::map<std::filesystem::path, Entry>;
  using Blocks = std::map<std::filesystem::path, uint64_t>;  // With their sizes.

  std::filesystem::path PathOf(uint64_t scope_tag, uint64_t tokens_key) const;
  std::filesystem::path BlockPath(uint64_t scope_tag, uint64_t checksum) const;
  std::vector<std::filesystem::path> BlockPaths(const PrefixHeader& header) const;
  std::vector<std::filesystem::path> UsersOf(const std::filesystem::path& block) const;
  // Learns what other processes have written, used or removed, and removes the prefixes that are of
  // no more use at `now`. Returns all files that are not prefixes.
  Blocks Scan(PrefixTime now = PrefixTime::clock::now());
  void Learn(const std::filesystem::directory_entry& file, PrefixTime used,
             std::vector<std::filesystem::path>& damaged);
  void MarkUsed(const PrefixHeader& header);
  void WriteAlone(const Snapshot& snapshot, uint64_t scope_tag);
  // For `bytes` more, keeping the blocks of `header`.
  void MakeRoom(const PrefixHeader& header, uint64_t bytes, const Blocks& blocks);
  // Removes those of `blocks` that belong neither to `header` nor to a known prefix.
  void RemoveUnusedBlocks(const PrefixHeader& header, Blocks blocks);
  void Discard(const std::filesystem::path& path);
  void Warn(std::string warning);

  Storage& storage_;
  const std::filesystem::path folder_;
  const PrefixOrigin origin_;
  const uint64_t cap_bytes_;
  std::atomic<uint64_t> bytes_written_ = 0;
  std::optional<Stopwatch> since_failure_;  // The writer's.

  mutable Mutex mutex_;
  Entries entries_ SLUICE_GUARDED_BY(mutex_);
  std::vector<std::string> warnings_ SLUICE_GUARDED_BY(mutex_);
};

}  // namespace sluice
