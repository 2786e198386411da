// The draft tokens that each source proposes for one sequence. Sampling noise depends only on the
// seed and the position, so a proposal is scored against the tokens that follow even if no pass
// verified it. Learning which source is good therefore costs no rows.
#pragma once

#include <deque>

#include "engine/request.h"
#include "engine/speculative/acceptance.h"

namespace sluice {

inline constexpr size_t kMaxDrafts = 31;  // For one sequence in one pass.

// Prompt lookup, or n-gram drafting: returns what followed the longest earlier occurrence of the
// end of `tokens`. Of equally long occurrences it takes the latest.
std::vector<Draft> CopyFromContext(std::span<const TokenId> tokens);

class Proposals {
 public:
  enum Source : uint8_t { kForced, kCaller, kContext, kModel, kSources };
  struct Offer {
    std::vector<TokenId> tokens;
    std::vector<double> survival;  // For each token, the chance that it and all before are right.
  };

  explicit Proposals(Acceptance& all_sequences) : record_(&all_sequences) {}

  // Asks the sources that cost nothing. `tokens` are the prompt and the answer so far.
  void Gather(const Request& request, std::span<const TokenId> tokens, size_t vocabulary);
  void Set(Source source, std::span<const Draft> drafts);
  // Checks each source's next draft against the token that was sampled.
  void Score(TokenId next);

  // Returns up to `max_tokens` drafts of the source that promises the most accepted tokens.
  Offer Best(size_t max_tokens) const;
  // How often a source's drafts have lately been right.
  double Rate(Source source) const { return rates_[source]; }

 private:
  Acceptance record_;
  std::array<std::deque<Draft>, kSources> open_;  // Each source's drafts that are not scored yet.
  std::array<double, kSources> rates_{};
  size_t caller_streak_ = 0;  // How many of the caller's drafts in a row have been right.
};

}  // namespace sluice
