#pragma once

#include <array>
#include <cstddef>
#include <deque>
#include <span>
#include <vector>

#include "engine/request.h"
#include "engine/speculative/acceptance.h"

namespace sluice {

inline constexpr size_t kMaxDrafts = 31;

// What followed the longest earlier occurrence of the text's end; of equals, the latest.
std::vector<Draft> CopyFromContext(std::span<const TokenId> text);

// What each source proposes for one text. Noise is keyed by position, so a proposal is scored
// against the tokens that come, whether or not it went through the model: learning costs no row.
class Proposals {
 public:
  enum Source : uint8_t { kGuide, kPrefetch, kCopy, kModel, kSources };
  struct Offer {
    std::vector<TokenId> tokens;
    std::vector<double> survival;  // The chance that all up to each are right.
  };

  explicit Proposals(Acceptance& all_sequences) : record_(&all_sequences) {}

  // Asks the sources that cost nothing. `text` is the request's prompt and its answer so far.
  void Gather(const Request& request, std::span<const TokenId> text, size_t vocabulary);
  void Set(Source source, std::span<const Draft> drafts);
  void Score(TokenId next);

  // The one that promises the most tokens.
  Offer Best(size_t max_tokens) const;
  // How often a source's drafts have lately been right.
  double Rate(Source source) const { return rates_[source]; }

 private:
  Acceptance record_;
  std::array<std::deque<Draft>, kSources> open_;
  std::array<double, kSources> rates_{};
  size_t guessed_right_ = 0;  // In a row.
};

}  // namespace sluice
