#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

namespace sluice {

// How much each expert is worth keeping: its uses, counted at two rates of forgetting. The fast
// count catches the third of a token's experts that the next token uses again; the slow one, the
// text's favourites. Unlike recency alone, this gives hits when less than one token's experts fit.
class ExpertScores {
 public:
  ExpertScores(size_t layers, size_t experts);

  // `chosen` has `top_k` experts for each row, best first. A layer ages only here, so that the
  // layers which a pass has not reached yet compete on equal terms.
  void Observe(size_t layer, std::span<const uint32_t> chosen, size_t top_k);

  float operator()(size_t layer, size_t expert) const;

 private:
  struct Counts {
    float fast = 0;
    float slow = 0;
  };

  size_t experts_;
  std::vector<Counts> counts_;
};

}  // namespace sluice
