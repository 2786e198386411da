// Whole models on any Vulkan device, whether or not it has the CPU's bits.

#include <nlohmann/json.hpp>

#include "engine/requests.h"
#include "model/oracle/golden.h"
#include "support/bits.h"
#include "support/faulty_storage.h"
#include "support/need_gpu.h"
#include "tools/synth/synth.h"

namespace sluice::test {
namespace {

class VulkanModels : public testing::Test {
 protected:
  void SetUp() override { SLUICE_NEED_VULKAN(); }

  static EngineOptions In(GpuMode mode, EngineOptions options = {}) {
    options.device = "vulkan";
    options.gpu_mode = mode;
    options.threads = 2;
    if (!options.gpu_memory_bytes) options.gpu_memory_bytes = 2'000'000'000;
    return options;
  }

  // With no cache, every buffer takes another read as soon as its fence allows.
  const StoreOptions streaming_ = {.spine_cache_bytes = 0, .expert_cache_bytes = 0};
};

TEST_F(VulkanModels, MatchTheGoldensInBothModes) {
  const Golden golden(Tiny());
  for (const GpuMode mode : {GpuMode::kUnified, GpuMode::kDiscrete}) {
    Engine engine(Tiny(), In(mode));
    for (const std::string prompt : {"p0.", "p1.", "p2.", "p3."}) {
      const Tokens greedy = golden.Ints(prompt + "greedy_tokens");
      const std::vector<float> expected = golden.Floats(prompt + "logits");
      Request request = Ask(golden.Ints(prompt + "tokens"), greedy.size());
      request.sampling.temperature = 0;
      Answer answer;
      std::vector<float> logits = LogitsOf(engine, request, &answer);
      logits.resize(expected.size());
      EXPECT_THAT(logits, testing::Pointwise(testing::FloatNear(1e-3f), expected));
      EXPECT_EQ(answer.tokens, greedy);
    }
  }
}

TEST_F(VulkanModels, HaveTheSameBitsInAnyModeBudgetCacheAndBatch) {
  const Request request = Ask(RandomTokens(21, 1), 3);
  const auto logits = [&](const EngineOptions& options) {
    Engine engine(Tiny(), options);
    return LogitsOf(engine, request);
  };
  const std::vector<float> expected = logits(In(GpuMode::kUnified));
  const uint64_t own = MakeBackend(In(GpuMode::kDiscrete))->memory().used_bytes();
  const TempDir state;
  for (const EngineOptions& options :
       {In(GpuMode::kUnified, {.state_dir = state.path(), .store = streaming_}),
        In(GpuMode::kUnified, {.pass_rows = 8, .store = {1'000'000, 300'000, Packing::kOff}}),
        In(GpuMode::kDiscrete),
        In(GpuMode::kDiscrete, {.gpu_memory_bytes = own + 900'000, .store = streaming_}),
        In(GpuMode::kDiscrete, {.gpu_memory_bytes = own + 3'000'000, .pass_rows = 13})}) {
    EXPECT_TRUE(SameBits(logits(options), expected));
  }

  Engine engine(Tiny(), In(GpuMode::kUnified, {.always_share = true}));
  Scheduler scheduler(engine);
  std::vector<float> shared;
  Request watched = request;
  watched.on_logits = [&](size_t, std::span<const float> row) {
    shared.insert(shared.end(), row.begin(), row.end());
  };
  for (const Request& each : {Ask(RandomTokens(5, 2), 4), watched, Ask(RandomTokens(9, 3), 4)})
    scheduler.Submit(each, [](const Answer&) {});
  while (!scheduler.idle()) scheduler.Step();
  EXPECT_TRUE(SameBits(shared, expected));
}

TEST_F(VulkanModels, OfTheOtherFamiliesAreCloseToTheCpusWithEitherSpine) {
  const Request request = Ask({3, 1, 4, 1, 5, 9, 2, 6}, 2);
  for (const char* family :
       {"llama", "qwen3_moe", "granitemoe", "deepseek_v4", "qwen3_5_moe_fp8", "qwen4_exp"}) {
    for (const SpineForm spine : {SpineForm::kExact, SpineForm::kInt8}) {
      const std::filesystem::path model = DataDir() / "families" / family;
      Engine cpu(model, {.device = "cpu", .spine = spine, .threads = 1});
      Engine gpu(model, In(GpuMode::kUnified, {.spine = spine, .store = streaming_}));
      EXPECT_THAT(LogitsOf(gpu, request),
                  testing::Pointwise(testing::FloatNear(1e-3f), LogitsOf(cpu, request)))
          << family;
    }
  }
}

TEST_F(VulkanModels, SharePrefixesWithTheCpuOnlyIfStrict) {
  const Request request = Ask(RandomTokens(20, 1), 1);
  const TempDir state;
  const auto cached = [&](const EngineOptions& options) {
    Engine engine(Tiny(), options);
    return Session(engine).Generate(request).cached_tokens;
  };
  EXPECT_EQ(cached({.device = "cpu", .state_dir = state.path()}), 0);
  EXPECT_EQ(cached(In(GpuMode::kUnified, {.state_dir = state.path()})), 0);
  EXPECT_EQ(cached(In(GpuMode::kDiscrete, {.state_dir = state.path()})), 20);
}

// The model has K3's kinds of layer and its 16 experts a token, which arrive one by one.
TEST_F(VulkanModels, ALayerInDecodeWaitsTwiceAndHasFewBarriers) {
  nlohmann::json config = nlohmann::json::parse(TinyConfigJson());
  config["text_config"]["num_experts_per_token"] = 16;
  config["text_config"]["num_experts"] = 64;
  const TempDir model;
  WriteRandomCheckpoint(model.path(), config.dump());
  FaultyStorage storage;
  storage.max_delay_microseconds = 3000;
  Engine engine(model.path(), In(GpuMode::kUnified, {.store = {.expert_cache_bytes = 3'000'000},
                                                     .storage = &storage}));
  ASSERT_EQ(Session(engine).Generate(Ask({1, 2}, 2)).tokens.size(), 2);

  // From one routing to the next, a layer's worth of work is done.
  struct : RowListener {
    void OnLogits(size_t, std::span<const float>) override {}
    void OnRoute(size_t, size_t layer, std::span<const uint32_t>, std::span<const float>) override {
      const GpuCounters growth = backend->counters() - std::exchange(before, backend->counters());
      if (layer == 0) return;
      most_waits = std::max(most_waits, growth.waits);
      most_barriers = std::max(most_barriers, growth.barriers);
    }
    Backend* backend;
    GpuCounters before;
    uint64_t most_waits = 0, most_barriers = 0;
  } counting;
  counting.backend = &engine.backend();
  StateMemory states(engine.backend(), engine.model().state);
  Sequence sequence(states);
  const PhaseStats before = engine.runner().Totals();
  for (const TokenId token : RandomTokens(8, 1)) {
    const Segment segment = {&sequence, {&token, 1}, 1, &counting};
    for (Pass pass(engine.model(), engine.backend(), engine.store(), {&segment, 1}); !pass.done();)
      engine.runner().Step(pass);
  }
  const PhaseStats work = engine.runner().Totals() - before;
  fmt::print("a layer has at most {} waits and {} barriers\n", counting.most_waits,
             counting.most_barriers);
  EXPECT_LE(counting.most_waits, 2);
  EXPECT_LE(counting.most_barriers, 24);
  EXPECT_GE(counting.most_barriers, 15);
  EXPECT_GT(work.experts.hits, 0);
  EXPECT_GT(work.experts.prefetch_hits, 0);
  EXPECT_GT(work.experts.misses, work.experts.prefetch_hits);
  EXPECT_EQ(work.host_weights.sent + work.host_weights.on_cpu, 0);
}

}  // namespace
}  // namespace sluice::test
