#include "engine/speculative/proposals.h"

#include <algorithm>
#include <numeric>

namespace sluice {

std::vector<Draft> CopyFromContext(std::span<const TokenId> text) {
  constexpr size_t kLongestMatch = 32;
  size_t longest = 0, next = 0;
  for (size_t end = text.size(); end-- > 1 && longest < kLongestMatch;) {
    size_t length = 0;
    while (length < std::min(end, kLongestMatch) &&
           text[end - 1 - length] == text[text.size() - 1 - length]) {
      ++length;
    }
    if (length > longest) std::tie(longest, next) = std::pair(length, end);
  }
  std::vector<Draft> drafts;
  for (size_t i = 0; longest > 0 && i < kMaxDrafts; ++i) {
    // Past the text's end, a repetition goes on with its own drafts.
    const TokenId token = text[next + i % (text.size() - next)];
    if (token < 0) break;  // A picture's.
    drafts.push_back({token, draft_kind::Copied(longest + i)});
  }
  return drafts;
}

void Proposals::Gather(const Request& request, std::span<const TokenId> text, size_t vocabulary) {
  Set(kCopy, CopyFromContext(text));
  const auto take = [&](Source source, std::span<const TokenId> tokens, const auto& kind_at) {
    open_[source].clear();
    for (size_t i = 0; i < std::min(tokens.size(), kMaxDrafts); ++i) {
      if (static_cast<size_t>(tokens[i]) >= vocabulary) break;
      open_[source].push_back({tokens[i], kind_at(i)});
    }
  };
  if (request.guess) {
    take(kPrefetch, request.guess(text.subspan(request.prompt.size())),
         [&](size_t i) { return draft_kind::Guessed(guessed_right_ + i); });
  }
  if (request.logits_processor)
    take(kGuide, request.logits_processor->Forced(), [](size_t) { return draft_kind::kForced; });
}

void Proposals::Set(Source source, std::span<const Draft> drafts) {
  open_[source].assign(drafts.begin(), drafts.end());
}

void Proposals::Score(TokenId next) {
  for (size_t source = 0; source < kSources; ++source) {
    std::deque<Draft>& open = open_[source];
    if (open.empty()) continue;
    const bool right = open.front().token == next;
    record_.Note(open.front().kind, right);
    rates_[source] += ((right ? 1 : 0) - rates_[source]) / 8;
    if (source == kPrefetch) guessed_right_ = right ? guessed_right_ + 1 : 0;
    right ? open.pop_front() : open.clear();
  }
}

Proposals::Offer Proposals::Best(size_t max_tokens) const {
  const auto promise = [](const Offer& offer) {
    return std::reduce(offer.survival.begin(), offer.survival.end());
  };
  Offer best;
  for (const std::deque<Draft>& open : open_) {
    Offer offer;
    double survival = 1;
    for (size_t i = 0; i < std::min(open.size(), max_tokens); ++i) {
      offer.tokens.push_back(open[i].token);
      offer.survival.push_back(survival *= record_.Chance(open[i].kind));
    }
    if (promise(offer) > promise(best)) best = std::move(offer);
  }
  return best;
}

}  // namespace sluice
