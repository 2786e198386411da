#include "serve/batch/progress_estimate.h"

#include <algorithm>
#include <cstdint>

namespace sluice::batch {
namespace {

// A prefill token costs less than a decode token, since it shares its reads with thousands of
// others.
constexpr double kPromptTokenWork = 1.0 / 16;
constexpr double kDefaultAnswerTokens = 2000;

}  // namespace

void ProgressEstimate::Expect(size_t prompt_tokens, std::optional<size_t> max_tokens) {
  prompt_tokens_ += static_cast<double>(prompt_tokens);
  ++open_[max_tokens];
}

void ProgressEstimate::NoteEnded(size_t prompt_tokens, std::optional<size_t> max_tokens,
                                 size_t tokens) {
  --open_[max_tokens];
  ended_prompt_tokens_ += static_cast<double>(prompt_tokens);
  ended_tokens_ += static_cast<double>(tokens);
  if (tokens != max_tokens) ++stopped_;
}

void ProgressEstimate::NoteFailed(size_t prompt_tokens, std::optional<size_t> max_tokens) {
  --open_[max_tokens];
  prompt_tokens_ -= static_cast<double>(prompt_tokens);
}

// Assumes that each token has the same chance of being the last. So the expected length is all
// tokens divided by the answers that stopped, and one that was cut off adds tokens but no stop.
double ProgressEstimate::ExpectedTokens(std::optional<size_t> max_tokens) const {
  const double typical = stopped_ == 0 ? std::max(kDefaultAnswerTokens, ended_tokens_)
                                       : ended_tokens_ / static_cast<double>(stopped_);
  return std::min(typical, static_cast<double>(max_tokens.value_or(SIZE_MAX)));
}

void ProgressEstimate::AddPartial(double prompt_tokens, std::optional<size_t> max_tokens,
                                  size_t tokens, Partial& sum) const {
  sum.prompt_tokens += prompt_tokens;
  sum.tokens += static_cast<double>(tokens);
  sum.beyond_expected +=
      std::max(static_cast<double>(tokens + 1) - ExpectedTokens(max_tokens), 0.0);
}

double ProgressEstimate::Fraction(const Partial& running) const {
  double all = kPromptTokenWork * prompt_tokens_ + ended_tokens_ + running.beyond_expected;
  for (const auto& [max_tokens, count] : open_)
    all += static_cast<double>(count) * ExpectedTokens(max_tokens);
  const double done = kPromptTokenWork * (ended_prompt_tokens_ + running.prompt_tokens) +
                      ended_tokens_ + running.tokens;
  return all > 0 ? done / all : 1;
}

}  // namespace sluice::batch
