// The families with sparse attention, several streams or FP8 weights, on each kind of back end.
// tests/model holds the CPU's logits to the references.

#include <gmock/gmock.h>

#include "engine/crowd.h"
#include "engine/requests.h"
#include "support/bits.h"
#include "support/each_backend.h"

namespace sluice::test {
namespace {

constexpr const char* kModels[] = {"k31-tiny", "families/deepseek_v4", "families/qwen3_5_moe_fp8",
                                   "families/qwen4_exp"};

class Families : public OnEachBackend {};
INSTANTIATE_TEST_SUITE_P(On, Families,
                         testing::Values("cpu", "simulated", "unified", "cuda", "vulkan_unified",
                                         "vulkan_discrete"),
                         kParamName);

TEST_P(Families, AStrictCrowdWithDraftsAndPrefixesHasTheCpusBits) {
  // The software Vulkan driver takes about a hundred times as long.
  const size_t requests = GetParam().starts_with("vulkan") ? 8 : 20;
  for (const char* model : kModels) {
    SCOPED_TRACE(model);
    const TempDir state;
    size_t cached_before = 0;
    for (int run = 0; run < 2; ++run) {
      Engine engine(
          DataDir() / model,
          On(gpu_, {.strict = true, .prefixes = {.interval = 30}, .state_dir = state.path()}));
      const CrowdTally tally = RunCrowd(engine, /*seed=*/0, requests);
      EXPECT_EQ(tally.finished, requests);
      EXPECT_GE(tally.cached_tokens, std::exchange(cached_before, tally.cached_tokens + 1));
      if (run == 0) {
        EXPECT_GT(tally.accepted_tokens * tally.rejected_tokens, 0);
      }
    }
  }
}

TEST_P(Families, ALongPromptHasTheCpusBitsIfStrictAndOtherwiseItsOwnInAnyPasses) {
  const Request request = Ask(RandomTokens(GetParam().starts_with("vulkan") ? 140 : 300, 1), 3);
  for (const char* model : kModels) {
    const auto logits = [&](const EngineOptions& options) {
      Engine engine(DataDir() / model, options);
      return LogitsOf(engine, request);
    };
    const StoreOptions streaming = {.spine_cache_bytes = 0, .expert_cache_bytes = 0};
    EXPECT_TRUE(
        SameBits(logits(On(gpu_, {.strict = true, .store = streaming})), logits({.device = "cpu"})))
        << model;
    EXPECT_TRUE(SameBits(logits(On(gpu_, {})), logits(On(gpu_, {.pass_rows = 37})))) << model;
  }
}

}  // namespace
}  // namespace sluice::test
