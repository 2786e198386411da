#pragma once

#include <atomic>
#include <cstdint>
#include <filesystem>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "base/mutex.h"
#include "base/stopwatch.h"
#include "engine/prefixes/prefix_file.h"

namespace sluice {

// The prefixes saved on disk for one model, which other processes may use too. Nothing here throws
// for a file: trouble becomes a warning. One thread may write while another does the rest.
class PrefixFolder {
 public:
  PrefixFolder(Storage& storage, std::filesystem::path folder, const PrefixOrigin& origin,
               uint64_t cap_bytes);

  // Of the longest prefix that `tokens` begin with; one that has them all needs its logits.
  size_t Longest(std::span<const TokenId> tokens, size_t at_most) const;
  // Null unless it has these very tokens.
  std::optional<PrefixHeader> Find(std::span<const TokenId> tokens) const;
  // Marks it as used, so that the cap removes others first.
  void Touch(std::span<const TokenId> tokens);
  // Into the pieces of `snapshot`. If that fails, the prefix is forgotten.
  bool Read(const PrefixHeader& header, const Snapshot& snapshot);

  // Removes those that have been unused for longest, as the cap requires.
  void Write(const Snapshot& snapshot);

  uint64_t bytes_written() const { return bytes_written_; }
  std::vector<std::string> TakeWarnings();

 private:
  struct Entry {
    PrefixHeader header;
    uint64_t bytes;
    std::filesystem::file_time_type used;
  };
  using Entries = std::map<std::filesystem::path, Entry>;
  using Blocks = std::map<std::filesystem::path, uint64_t>;  // With their sizes.

  std::filesystem::path PathOf(uint64_t tokens_key) const;
  std::filesystem::path BlockPath(uint64_t checksum) const;
  std::vector<std::filesystem::path> UsersOf(const std::filesystem::path& block) const;
  // Learns what other processes have written or removed, and returns all other files.
  Blocks Scan();
  void WriteAlone(const Snapshot& snapshot);
  // For `bytes` more, keeping the blocks of `header`.
  void MakeRoom(const PrefixHeader& header, uint64_t bytes, const Blocks& blocks);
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
