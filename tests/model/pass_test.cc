#include "model/pass.h"

#include <map>
#include <random>
#include <set>

#include <gmock/gmock.h>

#include "backend/cpu/cpu_backend.h"
#include "model/decoder.h"
#include "model/oracle/golden.h"
#include "model/oracle/oracle.h"
#include "model/oracle/variants.h"
#include "support/bits.h"
#include "support/faulty_storage.h"
#include "support/files.h"
#include "tools/synth/synth.h"

namespace sluice::test {
namespace {

using Tokens = std::vector<TokenId>;
constexpr double kWholeTiles = 1e18;

struct Settings {
  CpuOptions cpu = {.threads = 2};
  StoreOptions store;
  uint64_t read_delay_microseconds = 0;
  size_t pass_rows = SIZE_MAX;
  double step_flops = kWholeTiles;
};

// A sequence, with all the logits and routes that passes computed for it.
struct Recorder : RowListener {
  explicit Recorder(StateMemory& states) : sequence(states) {}

  void OnLogits(size_t position, std::span<const float> row) override {
    positions.push_back(position);
    logits.insert(logits.end(), row.begin(), row.end());
  }
  void OnRoute(size_t position, size_t layer, std::span<const uint32_t> experts,
               std::span<const float> weights) override {
    for (size_t i = 0; i < experts.size(); ++i) routes[{position, layer}][experts[i]] = weights[i];
  }
  Segment With(std::span<const TokenId> tokens) { return {&sequence, tokens, tokens.size(), this}; }

  Sequence sequence;
  std::vector<size_t> positions;
  std::vector<float> logits;
  std::map<std::pair<size_t, size_t>, std::map<uint32_t, float>> routes;
};

struct Rig {
  explicit Rig(const std::filesystem::path& folder, const Settings& chosen = {})
      : settings(chosen),
        checkpoint(OpenCheckpoint(storage, folder)),
        backend(MakeCpuBackend(settings.cpu)),
        store(MakeCatalog(checkpoint), settings.store, {.cpu = settings.cpu}),
        model(MakeModel(checkpoint, store, *backend)),
        states(*backend, model.state) {
    store.Fit({1'000'000'000});
    storage.max_delay_microseconds = settings.read_delay_microseconds;
  }

  Recorder NewSequence() { return Recorder(states); }
  Pass Start(const std::vector<Segment>& segments) { return {model, *backend, store, segments}; }

  void Step(Pass& pass) {
    while (!pass.Step(settings.step_flops)) store.reader().AwaitAny(1);
  }
  void Run(const std::vector<Segment>& segments) {
    for (Pass pass = Start(segments); !pass.done();) Step(pass);
  }
  Recorder Read(std::span<const TokenId> tokens) {
    Recorder recorder = NewSequence();
    for (size_t rows = 0; !tokens.empty(); tokens = tokens.subspan(rows)) {
      rows = std::min(tokens.size(), settings.pass_rows);
      Run({recorder.With(tokens.first(rows))});
    }
    return recorder;
  }

  Settings settings;
  FaultyStorage storage;
  Checkpoint checkpoint;
  std::unique_ptr<Backend> backend;
  Store store;
  Model model;
  StateMemory states;
};

Tokens RandomTokens(size_t count, uint32_t seed) {
  std::mt19937 random(seed);
  Tokens tokens(count);
  for (TokenId& token : tokens) token = static_cast<TokenId>(random() % 100);
  return tokens;
}

template <typename T>
void ExpectWithin(double tolerance, std::span<const float> actual, const std::vector<T>& expected) {
  ASSERT_EQ(actual.size(), expected.size());
  for (size_t i = 0; i < actual.size(); ++i) ASSERT_NEAR(actual[i], expected[i], tolerance) << i;
}

class GoldenPrompt : public testing::TestWithParam<std::tuple<const char*, std::string>> {};
INSTANTIATE_TEST_SUITE_P(Tiny, GoldenPrompt,
                         testing::Combine(testing::Values("k3-tiny", "k31-tiny"),
                                          testing::Values("p0.", "p1.", "p2.", "p3.")),
                         [](const auto& each) {
                           const bool sparse =
                               std::get<0>(each.param) == std::string_view("k31-tiny");
                           return (sparse ? "K31" : "K3") + std::get<1>(each.param).substr(0, 2);
                         });

TEST_P(GoldenPrompt, HasMoonshotsLogitsTokensAndExperts) {
  const auto& [model, key] = GetParam();
  const Golden golden(DataDir() / model);
  Rig rig(DataDir() / model);
  const size_t vocabulary = rig.model.vocabulary;
  const Tokens prompt = golden.Ints(key + "tokens");
  Recorder recorder = rig.Read(prompt);
  ExpectWithin(1e-3, recorder.logits, golden.Floats(key + "logits"));

  Tokens generated;
  while (true) {
    const auto last = std::span(recorder.logits).last(vocabulary);
    generated.push_back(static_cast<TokenId>(std::ranges::max_element(last) - last.begin()));
    if (generated.size() == 32) break;
    rig.Run({recorder.With(std::span(generated).last(1))});
  }
  EXPECT_EQ(generated, golden.Ints(key + "greedy_tokens"));
  ExpectWithin(1e-3, std::span(recorder.logits).last(32 * vocabulary),
               golden.Floats(key + "greedy_logits"));

  std::vector<int32_t> ids;
  std::vector<float> weights;
  for (size_t layer = 0; layer < rig.model.moe_layers; ++layer) {
    for (size_t position = 0; position < prompt.size() + 31; ++position) {
      for (const auto& [expert, weight] : recorder.routes[{position, layer}]) {
        ids.push_back(static_cast<int32_t>(expert));
        weights.push_back(weight);
      }
    }
  }
  EXPECT_EQ(ids, golden.Ints(key + "route_ids"));
  ExpectWithin(1e-4, weights, golden.Floats(key + "route_weights"));
}

std::map<std::string, Settings> OtherSettings() {
  std::map<std::string, Settings> all = {
      {"no cache", {.store = {.expert_cache_bytes = 0}}},
      {"small cache", {.store = {.expert_cache_bytes = 300'000}, .pass_rows = 3}},
      {"streamed spine", {.store = {.spine_cache_bytes = 0}, .pass_rows = 50}},
      {"half the spine", {.store = {.spine_cache_bytes = 2'500'000}, .pass_rows = 50}},
      {"reads out of order",
       {.store = {.expert_cache_bytes = 0}, .read_delay_microseconds = 300, .pass_rows = 20}},
      {"not packed", {.store = {.packing = Packing::kOff}}},
      {"no prefetch", {.store = {.expert_cache_bytes = 0, .prefetch = false}, .pass_rows = 20}},
      {"as if generated", {.pass_rows = 1}},
      {"passes of 7", {.pass_rows = 7}},
      {"tiles of a row", {.step_flops = 1}},
      {"small tiles", {.step_flops = 3e6}},
  };
  for (const Isa isa : SupportedIsas()) {
    for (const size_t threads : {1, 2, 5}) {
      all[fmt::format("{} on {}", IsaName(isa), threads)] = {.cpu = {threads, isa}};
    }
  }
  return all;
}

TEST(Repeatable, LogitsHaveTheSameBitsHoweverTheyAreComputed) {
  // More than a tile, a KV block and a wave of expert uses.
  const Tokens tokens = RandomTokens(300, 1);
  const std::vector<float> expected = Rig(Tiny()).Read(tokens).logits;
  for (const auto& [name, settings] : OtherSettings()) {
    EXPECT_TRUE(SameBits(Rig(Tiny(), settings).Read(tokens).logits, expected)) << name;
  }
}

class OtherFamilies : public testing::TestWithParam<std::string> {
 protected:
  static std::filesystem::path Model() {
    return GetParam() == "k31" ? DataDir() / "k31-tiny" : DataDir() / "families" / GetParam();
  }
};
INSTANTIATE_TEST_SUITE_P(Of, OtherFamilies,
                         testing::Values("k31", "deepseek_v4", "qwen3_5_moe", "qwen4_exp"),
                         [](const auto& each) { return each.param; });

TEST_P(OtherFamilies, HaveTheSameBitsHoweverTheyAreComputed) {
  const Tokens tokens = RandomTokens(140, 1);
  const std::vector<float> expected = Rig(Model()).Read(tokens).logits;
  for (const auto& [name, settings] : OtherSettings())
    EXPECT_TRUE(SameBits(Rig(Model(), settings).Read(tokens).logits, expected)) << name;
}

TEST_P(OtherFamilies, TakeBackAnyNumberOfSpeculativeRowsInAnyTiles) {
  const Tokens tokens = RandomTokens(140, 2), wrong = RandomTokens(9, 3);
  const std::vector<float> expected = Rig(Model()).Read(tokens).logits;
  for (const double step_flops : {kWholeTiles, 1.0}) {
    Rig rig(Model(), {.step_flops = step_flops});
    Recorder recorder = rig.NewSequence();
    for (size_t at = 0, right = 0; at + 10 < tokens.size();
         at += 1 + right, right = (right + 3) % 10) {
      Tokens drafted(&tokens[at], &tokens[at + 1 + right]);
      drafted.insert(drafted.end(), wrong.begin() + static_cast<ptrdiff_t>(right), wrong.end());
      Segment segment = recorder.With(drafted);
      segment.speculative_rows = wrong.size();
      rig.Run({segment});
      rig.model.Keep(*rig.backend, recorder.sequence, right);
      recorder.logits.resize((at + 1 + right) * rig.model.vocabulary);
    }
    EXPECT_TRUE(SameBits(recorder.logits, std::span(expected).first(recorder.logits.size())));
  }
}

TEST_P(OtherFamilies, ForkAtAnyPositionAndSurviveADroppedNeighbour) {
  const Tokens tokens = RandomTokens(140, 4), other = RandomTokens(300, 5);
  Rig rig(Model());
  const std::vector<float> expected = rig.Read(tokens).logits;
  for (const size_t fork : {1, 6, 127, 128, 131}) {
    Recorder dropped = rig.NewSequence(), parent = rig.NewSequence(), child = rig.NewSequence();
    Segment rest = child.With(std::span(tokens).subspan(fork));
    rest.parent = &parent.sequence;
    Pass pass = rig.Start({dropped.With(other), parent.With(std::span(tokens).first(fork)), rest});
    for (size_t step = 0; step < 3 + fork % 7; ++step) rig.Step(pass);
    pass.Drop(dropped.sequence);
    while (!pass.done()) rig.Step(pass);
    EXPECT_TRUE(SameBits(child.logits, std::span(expected).last(child.logits.size()))) << fork;
  }
}

class OtherSizes : public testing::TestWithParam<Variant> {};
INSTANTIATE_TEST_SUITE_P(Random, OtherSizes, testing::ValuesIn(ConfigVariants()),
                         [](const auto& each) { return each.param.name; });

TEST_P(OtherSizes, MatchTheOracleAndAreRepeatable) {
  const TempDir dir;
  WriteRandomCheckpoint(dir.path(), GetParam().config_json);
  Rig rig(dir.path());
  Tokens tokens;
  OracleResult oracle = {.min_route_margin = 0};
  for (uint32_t seed = 0; oracle.min_route_margin < 1e-5; ++seed) {
    tokens = RandomTokens(40, seed);
    oracle = RunOracle(rig.checkpoint, tokens);
  }
  Recorder recorder = rig.Read(tokens);
  for (size_t position = 0; position < tokens.size(); ++position) {
    const size_t width = rig.model.vocabulary;
    ExpectWithin(1e-3, std::span(recorder.logits).subspan(position * width, width),
                 oracle.logits[position]);
    for (size_t layer = 0; layer < rig.model.moe_layers; ++layer) {
      const std::map<uint32_t, float>& chosen = recorder.routes[{position, layer}];
      for (size_t i = 0; i < chosen.size(); ++i) {
        ASSERT_NEAR(chosen.at(oracle.expert_ids[position][layer][i]),
                    oracle.expert_weights[position][layer][i], 1e-4);
      }
    }
  }
  for (const auto& [name, settings] : OtherSettings()) {
    EXPECT_TRUE(SameBits(Rig(dir.path(), settings).Read(tokens).logits, recorder.logits)) << name;
  }
}

TEST(Pass, ReadsNoExpertTwiceWithoutACache) {
  Rig rig(Tiny(), {.store = {.expert_cache_bytes = 0}, .step_flops = 3e6});
  const Recorder recorder = rig.Read(RandomTokens(1000, 2));
  std::set<std::pair<size_t, uint32_t>> used;
  for (const auto& [where, chosen] : recorder.routes) {
    for (const auto& [expert, weight] : chosen) used.emplace(where.second, expert);
  }
  const uint64_t expert_bytes =
      BlockOf(rig.checkpoint.architecture.layers[1].moe()->experts[0]).tensor_bytes();
  EXPECT_EQ(rig.store.experts().traffic().bytes_read, used.size() * expert_bytes);
}

TEST(Pass, PrefetchesWhatTheRouterWillChoose) {
  for (const bool prefetch : {true, false}) {
    Rig rig(Tiny(), {.store = {.expert_cache_bytes = 0, .prefetch = prefetch}, .pass_rows = 1});
    rig.Read(RandomTokens(60, 2));
    const ExpertTraffic& traffic = rig.store.experts().traffic();
    const uint64_t expert_bytes = BlockOf(rig.store.experts().table()[1][0]).tensor_bytes();
    EXPECT_EQ(traffic.misses, 60 * 4 * rig.model.moe_layers);
    EXPECT_EQ(traffic.bytes_read - traffic.wasted_bytes, traffic.misses * expert_bytes);
    EXPECT_EQ(traffic.prefetch_hits > traffic.misses / 10, prefetch);
  }
}

TEST(Pass, PrefetchesWhileTheSpineStreams) {
  Rig rig(Tiny(),
          {.store = {.spine_cache_bytes = 2'500'000, .expert_cache_bytes = 0}, .pass_rows = 1});
  rig.Read(RandomTokens(60, 2));
  EXPECT_GT(rig.store.spine().plan().streamed_bytes, 0);
  EXPECT_GT(rig.store.experts().traffic().prefetch_hits, 0);
}

TEST(Pass, OneExpertMayHaveMoreRowsThanAWave) {
  struct Forced : Recorder {
    using Recorder::Recorder;
    std::span<const uint32_t> ForcedRoute(size_t, size_t) override { return experts; }
    std::vector<uint32_t> experts = {9, 2, 30, 4};
  };
  Rig rig(Tiny(), {.store = {.expert_cache_bytes = 0}});
  const Tokens tokens = RandomTokens(1100, 3);
  Forced whole(rig.states), halves(rig.states);
  rig.Run({whole.With(tokens)});
  EXPECT_EQ(rig.store.experts().traffic().misses, 4 * rig.model.moe_layers);
  std::ranges::sort(halves.experts);
  rig.Run({halves.With(std::span(tokens).first(550))});
  rig.Run({halves.With(std::span(tokens).last(550))});
  EXPECT_TRUE(SameBits(whole.logits, halves.logits));
}

TEST(Pass, ARaggedBatchChangesNoRow) {
  Rig rig(Tiny(), {.step_flops = 8e6});
  const Tokens a = RandomTokens(37, 4), b = RandomTokens(11, 5), c = RandomTokens(9, 6);
  Recorder fresh = rig.NewSequence(), decoding = rig.Read(std::span(b).first(10)),
           last_two = rig.NewSequence();
  rig.Run(
      {{&last_two.sequence, c, 2, &last_two}, decoding.With(std::span(b).last(1)), fresh.With(a)});
  EXPECT_TRUE(SameBits(fresh.logits, rig.Read(a).logits));
  EXPECT_TRUE(SameBits(decoding.logits, rig.Read(b).logits));
  EXPECT_THAT(last_two.positions, testing::ElementsAre(7, 8));
  const Recorder alone = rig.Read(c);
  EXPECT_TRUE(SameBits(last_two.logits, std::span(alone.logits).last(2 * rig.model.vocabulary)));
}

TEST(Pass, ALongOneYieldsToShortOnesAtEveryStep) {
  Rig rig(Tiny(), {.store = {.spine_cache_bytes = 0, .expert_cache_bytes = 0}, .step_flops = 8e6});
  const Tokens prompt = RandomTokens(40, 7), other = RandomTokens(2000, 8);
  Recorder slow = rig.NewSequence(), quick = rig.NewSequence();
  size_t decoded = 0;
  for (Pass pass = rig.Start({slow.With(prompt)}); !pass.done(); rig.Step(pass)) {
    EXPECT_FALSE(slow.sequence.settled());
    rig.Run({quick.With(std::span(other).subspan(decoded++, 1))});
  }
  EXPECT_TRUE(SameBits(slow.logits, rig.Read(prompt).logits));
  EXPECT_TRUE(SameBits(quick.logits, rig.Read(std::span(other).first(decoded)).logits));
}

TEST(Pass, DroppingASequenceAtAnyStepTouchesNoOther) {
  Rig rig(Tiny(), {.step_flops = 4e6});
  const Tokens tokens = RandomTokens(6, 9);
  const Recorder alone = rig.Read(tokens);
  for (size_t steps = 0; steps < 50; steps += 3) {
    Recorder before = rig.NewSequence(), after = rig.NewSequence();
    auto dropped = std::make_unique<Recorder>(rig.states);
    Pass pass = rig.Start({before.With(tokens), dropped->With(tokens), after.With(tokens)});
    for (size_t i = 0; i < steps; ++i) rig.Step(pass);
    pass.Drop(dropped->sequence);
    dropped.reset();
    while (!pass.done()) rig.Step(pass);
    EXPECT_TRUE(SameBits(before.logits, alone.logits) && SameBits(after.logits, alone.logits));
    EXPECT_LT(pass.flops_done(), pass.flops_total());
  }
}

TEST(Pass, DoesNotBlockOnADrive) {
  Rig rig(Tiny());
  Recorder recorder = rig.NewSequence();
  Pass pass = rig.Start({recorder.With(Tokens{1, 2})});
  rig.storage.stalled = true;
  EXPECT_FALSE(pass.Step(kWholeTiles));
  rig.storage.stalled = false;
  while (!pass.done()) rig.Step(pass);
  EXPECT_NEAR(pass.flops_done() / pass.flops_total(), 1, 1e-9);
}

TEST(Routing, TiesGoToTheLowerNumberAndTheBiasStaysOutOfTheWeights) {
  const std::vector<float> scores = {0.25f, 0.5f, 0.5f, 0.5f}, bias = {0.5f, 0, 0, 0};
  std::vector<uint32_t> experts(2);
  std::vector<float> weights(2);
  ChooseExperts(scores, bias, experts);
  EXPECT_THAT(experts, testing::ElementsAre(0, 1));
  WeighExperts(scores, experts, /*renormalize=*/true, /*scale=*/3, weights);
  EXPECT_THAT(weights, testing::ElementsAre(1, 2));
}

}  // namespace
}  // namespace sluice::test
