#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

namespace sluice {

// Whether a row's experts are listed best first. Some recorded routes are sorted by number.
enum class Ranks { kKnown, kLost };

// How much each expert is worth keeping: its uses, counted at three rates of forgetting. The
// fastest catches the third of a token's experts that the next token uses again; the others, the
// passage's and the text's favourites. Unlike recency alone, this gives hits when less than one
// token's experts fit.
class ExpertScores {
 public:
  static constexpr size_t kRates = 3;

  ExpertScores(size_t layers, size_t experts, Ranks ranks);

  // `chosen` has `top_k` experts for each row, best first. `sequences` has the rows of each text,
  // if there are several; their last rows are equally recent. A layer ages only here, so that the
  // layers which a pass has not reached yet compete on equal terms.
  void Observe(size_t layer, std::span<const uint32_t> chosen, size_t top_k,
               std::span<const size_t> sequences = {});

  float operator()(size_t layer, size_t expert) const;

 private:
  using Counts = std::array<float, kRates>;

  // `chosen` is one text's.
  void Count(std::span<Counts> counts, std::span<const uint32_t> chosen, size_t top_k) const;

  size_t experts_;
  Ranks ranks_;
  std::vector<Counts> counts_;
};

}  // namespace sluice
