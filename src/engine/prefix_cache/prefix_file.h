#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <vector>

#include "model/kv_cache.h"
#include "os/storage.h"

// One saved prefix on disk. docs/formats.md has the layout.
namespace sluice {

// What a state depends on besides its tokens.
struct PrefixOrigin {
  uint64_t model = 0;
  uint64_t arithmetic = 0;  // With the drafter, whose cache is part of the state.

  bool operator==(const PrefixOrigin&) const = default;
};

uint64_t TokensKey(std::span<const TokenId> tokens);

struct PrefixHeader {
  PrefixOrigin origin;
  uint64_t scope_tag = 0;  // From CacheScope::StoredTag.
  uint64_t positions = 0;
  uint64_t tokens_key = 0;
  bool has_logits = false;
  // Checksums. The whole cache blocks are files of their own, named by theirs, which many prefixes
  // of a scope share. The parts follow the header.
  std::vector<uint64_t> blocks;
  std::vector<uint64_t> parts;
};

PrefixHeader HeaderOf(const Snapshot& snapshot, const PrefixOrigin& origin, uint64_t scope_tag);
// Absent if it is damaged, or of another version. Throws kIo.
std::optional<PrefixHeader> ReadPrefixHeader(const File& file);
// Whether the file is a prefix in another version of the format. Throws kIo.
bool IsPrefixOfOtherVersion(const File& file);

uint64_t PrefixFileBytes(const PrefixHeader& header, const Snapshot& snapshot);
// These throw kIo.
void WritePrefix(StagedFile& file, const PrefixHeader& header, const Snapshot& snapshot);
// Fills the pieces of `snapshot`, all but the whole blocks. False unless the file is intact and
// holds that snapshot's tokens.
bool ReadPrefix(const File& file, const PrefixHeader& header, const Snapshot& snapshot);
bool ReadBlock(const File& file, uint64_t checksum, const StateBlock& block);

}  // namespace sluice
