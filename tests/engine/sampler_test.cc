#include "engine/sampling/sampler.h"

#include <cmath>
#include <vector>

#include "support/errors.h"

namespace sluice::test {
namespace {

using testing::DoubleNear, testing::Pointwise;

const std::vector<float> kLogits = {std::log(0.1f), std::log(0.5f), std::log(0.15f),
                                    std::log(0.25f)};

// The standard error is at most 0.0036.
std::vector<double> Frequencies(Sampling sampling, bool vary_seed) {
  constexpr size_t kDraws = 20'000;
  std::vector<double> frequencies(kLogits.size());
  for (size_t draw = 0; draw < kDraws; ++draw) {
    if (vary_seed) sampling.seed = draw;
    frequencies[Sample(kLogits, vary_seed ? 7 : draw, sampling)] += 1.0 / kDraws;
  }
  return frequencies;
}

TEST(Sampler, DrawsFromTheSoftmaxOverSeedsAndOverPositions) {
  for (const bool vary_seed : {false, true}) {
    EXPECT_THAT(Frequencies({.top_p = 1}, vary_seed),
                Pointwise(DoubleNear(0.012), {0.1, 0.5, 0.15, 0.25}));
  }
}

TEST(Sampler, HalfTheTemperatureSquaresTheOdds) {
  EXPECT_THAT(Frequencies({.temperature = 0.5, .top_p = 1}, false),
              Pointwise(DoubleNear(0.012), {0.029, 0.725, 0.065, 0.181}));
}

TEST(Sampler, TopPKeepsTheFewestThatReachIt) {
  const std::vector<double> frequencies = Frequencies({.top_p = 0.7}, false);
  EXPECT_THAT(frequencies, Pointwise(DoubleNear(0.012), {0.0, 2.0 / 3, 0.0, 1.0 / 3}));
  EXPECT_EQ(frequencies[0] + frequencies[2], 0);
  EXPECT_EQ(Sample(kLogits, 0, {.top_p = 1e-300}), 1);
}

TEST(Sampler, ATokensNoiseDoesNotDependOnTheOthers) {
  for (size_t position = 0; position < 200; ++position) {
    const TokenId of_all = Sample(kLogits, position, {.top_p = 1});
    if (of_all == 1 || of_all == 3) {
      EXPECT_EQ(Sample(kLogits, position, {.top_p = 0.7}), of_all);
    }
  }
}

TEST(Sampler, TopKAndMinPKeepOnlyTheLikeliest) {
  for (const Sampling& sampling : {Sampling{.top_k = 2, .top_p = 1}, {.min_p = 0.4, .top_p = 1}}) {
    EXPECT_THAT(Frequencies(sampling, false),
                Pointwise(DoubleNear(0.012), {0.0, 0.667, 0.0, 0.333}));
  }
}

TEST(Sampler, BiasAndPenaltiesFollowTheirFormulas) {
  const auto adjusted = [](const Sampling& sampling) {
    std::vector<float> logits = {4, -4, 4, 4};
    AdjustLogits(logits, std::vector<TokenId>{0, 1, 2, 2}, /*prompt_tokens=*/1, sampling);
    return logits;
  };
  EXPECT_THAT(adjusted({.logit_bias = {{3, -1.5}}}), testing::ElementsAre(4, -4, 4, 2.5));
  EXPECT_THAT(adjusted({.repetition_penalty = 2}), testing::ElementsAre(2, -8, 2, 4));
  EXPECT_THAT(adjusted({.presence_penalty = 1}), testing::ElementsAre(4, -5, 3, 4));
  EXPECT_THAT(adjusted({.frequency_penalty = 1}), testing::ElementsAre(4, -5, 2, 4));
}

TEST(Sampler, GreedyTakesTheFirstOfTheHighest) {
  EXPECT_EQ(Sample(std::vector<float>{1, 3, 3}, 0, {.temperature = 0}), 1);
  EXPECT_EQ(Sample(kLogits, 0, {.temperature = 1e-300}), 1);
}

TEST(Sampler, RefusesBadSettingsAndDamagedLogits) {
  EXPECT_THAT([] { CheckSampling({.temperature = -1}); }, FailsWith(ErrorKind::kUsage, "-1"));
  EXPECT_THAT([] { CheckSampling({.temperature = NAN}); }, FailsWith(ErrorKind::kUsage, "nan"));
  EXPECT_THAT([] { CheckSampling({.top_p = 0}); }, FailsWith(ErrorKind::kUsage, "top-p"));
  const std::vector<float> damaged = {1, NAN};
  EXPECT_THAT([&] { CheckLogits(damaged, 12); }, FailsWith(ErrorKind::kCheckpoint, "position 12"));
}

}  // namespace
}  // namespace sluice::test
