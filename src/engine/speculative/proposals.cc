#include "engine/speculative/proposals.h"

#include <numeric>

namespace sluice {

std::vector<Draft> CopyFromContext(std::span<const TokenId> tokens) {
  constexpr size_t kLongestMatch = 32;
  size_t longest = 0, next = 0;
  for (size_t end = tokens.size(); end-- > 1 && longest < kLongestMatch;) {
    size_t length = 0;
    while (length < std::min(end, kLongestMatch) &&
           tokens[end - 1 - length] == tokens[tokens.size() - 1 - length]) {
      ++length;
    }
    if (length > longest) std::tie(longest, next) = std::pair(length, end);
  }
  std::vector<Draft> drafts;
  for (size_t i = 0; longest > 0 && i < kMaxDrafts; ++i) {
    // Past the sequence's end, a repetition goes on with its own drafts.
    const TokenId token = tokens[next + i % (tokens.size() - next)];
    if (token < 0) break;  // It belongs to an image.
    drafts.push_back({token, draft_kind::FromContext(longest + i)});
  }
  return drafts;
}

void Proposals::Gather(const Request& request, std::span<const TokenId> tokens, size_t vocabulary) {
  Set(kContext, CopyFromContext(tokens));
  const auto take = [&](Source source, std::span<const TokenId> ids, const auto& kind_at) {
    open_[source].clear();
    for (size_t i = 0; i < std::min(ids.size(), kMaxDrafts); ++i) {
      if (static_cast<size_t>(ids[i]) >= vocabulary) break;
      open_[source].push_back({ids[i], kind_at(i)});
    }
  };
  if (request.draft_source) {
    take(kCaller, request.draft_source(tokens.subspan(request.prompt.size())),
         [&](size_t i) { return draft_kind::FromCaller(caller_streak_ + i); });
  }
  if (request.logits_processor)
    take(kForced, request.logits_processor->Forced(), [](size_t) { return draft_kind::kForced; });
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
    if (source == kCaller) caller_streak_ = right ? caller_streak_ + 1 : 0;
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
