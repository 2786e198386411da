#include "engine/prefix_cache/prompt_history.h"

#include <algorithm>

#include "weights/integrity/saved_prefixes.h"

namespace sluice {

size_t PromptHistory::Divergence(uint64_t scope_tag, std::span<const TokenId> tokens) const {
  size_t last = 0;
  for (const Entry& entry : entries_) {
    if (entry.scope_tag != scope_tag) continue;
    const auto [own, other] = std::ranges::mismatch(tokens, entry.tokens);
    if (own != tokens.end() && other != entry.tokens.end())
      last = std::max<size_t>(last, own - tokens.begin());
  }
  return last;
}

void PromptHistory::Add(uint64_t scope_tag, std::span<const TokenId> tokens, PrefixTime now) {
  entries_.remove_if([&](const Entry& entry) {
    return entry.scope_tag == scope_tag && entry.tokens.size() <= tokens.size() &&
           std::ranges::equal(entry.tokens, tokens.first(entry.tokens.size()));
  });
  entries_.push_front({scope_tag, {tokens.begin(), tokens.end()}, now});
  size_t total = 0;
  for (const Entry& entry : entries_) total += entry.tokens.size();
  while (entries_.size() > kMaxPrompts || (entries_.size() > 1 && total > max_tokens_)) {
    total -= entries_.back().tokens.size();
    entries_.pop_back();
  }
}

void PromptHistory::RemoveExpired(PrefixTime now) {
  entries_.remove_if([&](const Entry& entry) { return HasExpired(entry.used, now); });
}

}  // namespace sluice
