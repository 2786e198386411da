#include "model/oracle/oracle.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>

#include <gtest/gtest.h>

#include "model/oracle/golden.h"
#include "model/oracle/variants.h"
#include "support/files.h"
#include "tools/synth/synth.h"

namespace sluice::test {
namespace {

void ExpectLogits(std::span<const std::vector<double>> rows, const std::vector<float>& expected) {
  ASSERT_EQ(rows.size() * rows[0].size(), expected.size());
  size_t at = 0;
  for (const std::vector<double>& row : rows) {
    for (const double logit : row) {
      ASSERT_NEAR(logit, expected[at], 2e-4) << "at " << at;
      ++at;
    }
  }
}

class OracleOnGolden : public testing::TestWithParam<std::string> {};

TEST_P(OracleOnGolden, MatchesMoonshotsCode) {
  const std::string prompt = GetParam() + ".";
  const Golden golden(DataDir() / "k3-tiny");
  std::vector<TokenId> tokens = golden.Ints(prompt + "tokens");
  const size_t length = tokens.size();
  const std::vector<TokenId> greedy = golden.Ints(prompt + "greedy_tokens");
  tokens.insert(tokens.end(), greedy.begin(), greedy.end() - 1);

  const OracleResult result =
      RunOracle(OpenCheckpoint(SystemStorage(), DataDir() / "k3-tiny"), tokens);

  ExpectLogits(std::span(result.logits).first(length), golden.Floats(prompt + "logits"));
  ExpectLogits(std::span(result.logits).last(greedy.size()),
               golden.Floats(prompt + "greedy_logits"));

  const std::vector<int32_t> ids = golden.Ints(prompt + "route_ids");
  const std::vector<float> weights = golden.Floats(prompt + "route_weights");
  const Shape& shape = golden.ShapeOf(prompt + "route_ids");
  size_t at = 0;
  for (size_t layer = 0; layer < shape[0]; ++layer) {
    for (size_t t = 0; t < shape[1]; ++t) {
      for (size_t i = 0; i < shape[2]; ++i, ++at) {
        ASSERT_EQ(result.expert_ids.at(t).at(layer).at(i), ids[at]);
        ASSERT_NEAR(result.expert_weights[t][layer][i], weights[at], 2e-5);
      }
    }
  }
  const std::vector<float> margins = golden.Floats(prompt + "route_margin");
  EXPECT_NEAR(result.min_route_margin, *std::min_element(margins.begin(), margins.end()), 2e-5);
}

INSTANTIATE_TEST_SUITE_P(Prompts, OracleOnGolden, testing::Values("p0", "p1", "p2", "p3"));

class OracleOnVariant : public testing::TestWithParam<Variant> {};

// Random weights are a fair test of an engine only if they keep the model alive.
TEST_P(OracleOnVariant, GivesModerateLogitsAndSpreadRouting) {
  const TempDir folder;
  ASSERT_TRUE(WriteRandomCheckpoint(folder.path(), GetParam().config_json));
  const Checkpoint checkpoint = OpenCheckpoint(SystemStorage(), folder.path());
  std::vector<TokenId> tokens(60);
  std::iota(tokens.begin(), tokens.end(), 3);

  const OracleResult result = RunOracle(checkpoint, tokens);

  for (const std::vector<double>& row : result.logits) {
    const double rms =
        std::sqrt(std::inner_product(row.begin(), row.end(), row.begin(), 0.0) / row.size());
    ASSERT_GT(rms, 0.3);
    ASSERT_LT(rms, 4);
  }
  for (size_t layer = 0; layer < result.expert_ids[0].size(); ++layer) {
    std::set<int> used;
    for (const auto& ids : result.expert_ids) used.insert(ids[layer].begin(), ids[layer].end());
    EXPECT_GE(used.size(), checkpoint.config.moe.experts * 4 / 5);
  }
}

INSTANTIATE_TEST_SUITE_P(Variants, OracleOnVariant, testing::ValuesIn(ConfigVariants()),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace sluice::test
