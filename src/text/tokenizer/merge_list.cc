#include "text/tokenizer/merge_list.h"

#include <algorithm>
#include <queue>
#include <span>

namespace sluice {
namespace {

uint64_t TwoWords(uint32_t high, uint32_t low) { return uint64_t{high} << 32 | low; }

}  // namespace

void MergeList::Add(TokenId left, TokenId right, TokenId joined) {
  rules_[TwoWords(left, right)] = {added_++, joined};
}

const MergeList::Rule* MergeList::Find(TokenId left, TokenId right) const {
  const auto found = rules_.find(TwoWords(left, right));
  return found == rules_.end() ? nullptr : &found->second;
}

void MergeList::Apply(std::vector<TokenId>& ids, size_t first) const {
  const std::span parts = std::span(ids).subspan(first);
  const auto count = static_cast<uint32_t>(parts.size());
  if (count < 2) return;
  std::vector<uint32_t> previous(count + 1), next(count);
  for (uint32_t at = 0; at < count; ++at) previous[next[at] = at + 1] = at;
  const auto rule_at = [&](uint32_t at) {
    return next[at] < count ? Find(parts[at], parts[next[at]]) : nullptr;
  };
  // Each entry is a rule's rank and a position. It is stale if that position has another rule by
  // then.
  std::priority_queue<uint64_t, std::vector<uint64_t>, std::greater<>> queue;
  const auto enqueue = [&](uint32_t at) {
    if (const Rule* rule = rule_at(at)) queue.push(TwoWords(rule->rank, at));
  };
  for (uint32_t at = 0; at < count; ++at) enqueue(at);
  while (!queue.empty()) {
    const uint64_t entry = queue.top();
    queue.pop();
    const auto at = static_cast<uint32_t>(entry);
    const Rule* rule = rule_at(at);
    if (rule == nullptr || rule->rank != entry >> 32) continue;
    parts[at] = rule->joined;
    parts[next[at]] = kNoToken;
    next[at] = next[next[at]];
    previous[next[at]] = at;
    enqueue(at);
    if (at > 0) enqueue(previous[at]);
  }
  ids.resize(first + (std::remove(parts.begin(), parts.end(), kNoToken) - parts.begin()));
}

}  // namespace sluice
