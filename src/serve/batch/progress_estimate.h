// Estimates how much of a batch's work is done. Answers still to come are assumed to be as long as
// those that have ended, within their own `max_tokens`.
#pragma once

#include <cstddef>
#include <map>
#include <optional>

namespace sluice::batch {

class ProgressEstimate {
 public:
  // Call Expect once for each reply, and later NoteEnded or NoteFailed.
  void Expect(size_t prompt_tokens, std::optional<size_t> max_tokens);
  void NoteEnded(size_t prompt_tokens, std::optional<size_t> max_tokens, size_t tokens);
  // A failed reply does not count towards the typical length of answers.
  void NoteFailed(size_t prompt_tokens, std::optional<size_t> max_tokens);

  // The work done so far by the replies that are running. AddPartial adds one reply to it.
  struct Partial {
    double prompt_tokens = 0;
    double tokens = 0;
    double beyond_expected = 0;  // The part of `tokens` that exceeds the expected lengths.
  };
  void AddPartial(double prompt_tokens, std::optional<size_t> max_tokens, size_t tokens,
                  Partial& sum) const;
  double Fraction(const Partial& running) const;

 private:
  double ExpectedTokens(std::optional<size_t> max_tokens) const;

  std::map<std::optional<size_t>, size_t> open_;  // The number of open replies for each limit.
  double prompt_tokens_ = 0, ended_prompt_tokens_ = 0;
  double ended_tokens_ = 0;
  size_t stopped_ = 0;  // The replies that stopped before their limit.
};

}  // namespace sluice::batch
