#pragma once

#include <cstddef>
#include <map>
#include <optional>

namespace sluice::batch {

// How much of a batch's work is done. Answers to come are taken to be as long as those that have
// ended, within their own limits.
class ProgressEstimate {
 public:
  // Each of these is for one reply.
  void Expect(size_t prompt_tokens, std::optional<size_t> max_tokens);
  void NoteEnded(size_t prompt_tokens, std::optional<size_t> max_tokens, size_t tokens);
  // It says nothing of how long answers are.
  void NoteFailed(size_t prompt_tokens, std::optional<size_t> max_tokens);

  struct Partial {
    double prompt_tokens = 0;
    double tokens = 0;
    double beyond_expected = 0;  // Of those.
  };
  void AddPartial(double prompt_tokens, std::optional<size_t> max_tokens, size_t tokens,
                  Partial& sum) const;
  double Fraction(const Partial& running) const;

 private:
  double ExpectedTokens(std::optional<size_t> max_tokens) const;

  std::map<std::optional<size_t>, size_t> open_;  // How many have each limit.
  double prompt_tokens_ = 0, ended_prompt_tokens_ = 0;
  double ended_tokens_ = 0;
  size_t stopped_ = 0;  // Ended by themselves.
};

}  // namespace sluice::batch
