// The format of one saved prefix on disk. docs/formats.md has the layout.
#pragma once

#include "model/kv_cache.h"
#include "os/storage.h"

namespace sluice {

using PrefixTime = std::filesystem::file_time_type;

// What a sequence's state depends on besides its tokens.
struct PrefixOrigin {
  uint64_t model = 0;
  uint64_t arithmetic = 0;  // It covers DSpark too, whose KV cache is part of the state.

  bool operator==(const PrefixOrigin&) const = default;
};

uint64_t TokensKey(std::span<const TokenId> tokens);

struct PrefixHeader {
  PrefixOrigin origin;
  uint64_t scope_tag = 0;  // From CacheScope::StoredTag.
  uint64_t positions = 0;
  uint64_t tokens_key = 0;
  bool has_logits = false;
  // The checksums of the full KV blocks. Each block is a file of its own, named by its checksum,
  // which many prefixes of a scope share.
  std::vector<uint64_t> blocks;
  // The checksums of the rest of the state, which follows the header in the prefix's own file.
  std::vector<uint64_t> parts;
};

PrefixHeader HeaderOf(const Snapshot& snapshot, const PrefixOrigin& origin, uint64_t scope_tag);
// Returns nothing if the header is damaged, or of another version. Throws kIo.
std::optional<PrefixHeader> ReadPrefixHeader(const File& file);
// Returns the tokens that follow `header` in the file, or none if they are damaged. Throws kIo.
std::vector<TokenId> ReadPrefixTokens(const File& file, const PrefixHeader& header);
// Whether the file is a prefix in another version of the format. Throws kIo.
bool IsPrefixOfOtherVersion(const File& file);

uint64_t PrefixFileBytes(const PrefixHeader& header, const Snapshot& snapshot);
// Writes all of `snapshot` but its full KV blocks. Throws kIo.
void WritePrefix(StagedFile& file, const PrefixHeader& header, const Snapshot& snapshot);
// Fills all of `snapshot` but its full KV blocks. Returns false unless the file is intact and holds
// that snapshot's tokens. Throws kIo.
bool ReadPrefix(const File& file, const PrefixHeader& header, const Snapshot& snapshot);
// Fills one full KV block. Returns false unless the file has `checksum`. Throws kIo.
bool ReadBlock(const File& file, uint64_t checksum, const StateBlock& block);

}  // namespace sluice
