// The tokens of recent prompts. A recurrent state cannot be rolled back, so a saved prompt does not
// serve one that diverges from it. But it tells where the new prompt's state is worth saving.
#pragma once

#include <list>

#include "engine/prefix_cache/prefix_file.h"

namespace sluice {

// A prompt is compared only with those of its scope. Only the engine's thread may use the history.
class PromptHistory {
 public:
  static constexpr size_t kMaxPrompts = 256;

  // It forgets the oldest prompts beyond `max_tokens` in all, but never the latest.
  explicit PromptHistory(size_t max_tokens) : max_tokens_(max_tokens) {}

  size_t max_tokens() const { return max_tokens_; }

  // Returns the last position at which `tokens` diverge from an earlier prompt, or 0. Two prompts
  // do not diverge if one begins with all of the other.
  size_t Divergence(uint64_t scope_tag, std::span<const TokenId> tokens) const;
  // The prompt takes the place of those that it begins with.
  void Add(uint64_t scope_tag, std::span<const TokenId> tokens,
           PrefixTime now = PrefixTime::clock::now());
  // The text of a prompt is kept no longer than its prefixes are.
  void RemoveExpired(PrefixTime now);

 private:
  struct Entry {
    uint64_t scope_tag = 0;
    std::vector<TokenId> tokens;
    PrefixTime used;
  };

  size_t max_tokens_;
  std::list<Entry> entries_;  // The latest comes first.
};

}  // namespace sluice
