// Decides how much each expert is worth caching: its score is a count of its uses that decays at
// three rates. Change what makes an expert valuable here; the half-lives and weights are at the top
// of expert_scores.cc. CachePolicy (cache_policy.h) admits and evicts by these scores.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

namespace sluice {

// Whether a row's experts are listed best first. Some recorded routes are sorted by number.
enum class Ranks { kKnown, kLost };

// The fastest rate catches the third of a token's experts that the next token uses again. The
// slower two catch the experts that the current passage and the whole sequence favour. Unlike LRU,
// this gives hits even when less than one token's experts fit.
class ExpertScores {
 public:
  static constexpr size_t kRates = 3;

  ExpertScores(size_t layers, size_t experts, Ranks ranks);

  // Counts a pass's routing in `layer`. `chosen` has `top_k` experts for each row, best first. If
  // the pass has several sequences, `sequences` has the number of rows of each, and their last rows
  // count as equally recent. A layer's counts decay only in this call, so that the layers which a
  // pass has not reached yet compete on equal terms.
  void Observe(size_t layer, std::span<const uint32_t> chosen, size_t top_k,
               std::span<const size_t> sequences = {});

  // The expert's score, a weighted sum of its counts. A higher one is more worth caching.
  float operator()(size_t layer, size_t expert) const;

 private:
  using Counts = std::array<float, kRates>;

  // Adds the uses in `chosen`, which holds the rows of one sequence.
  void Count(std::span<Counts> counts, std::span<const uint32_t> chosen, size_t top_k) const;

  size_t experts_;
  Ranks ranks_;
  std::vector<Counts> counts_;
};

}  // namespace sluice
