// Shared passes, prefixes and the draft model, on each kind of back end.

#include <cmath>

#include "engine/crowd.h"
#include "engine/requests.h"
#include "model/oracle/golden.h"
#include "support/bits.h"
#include "support/each_backend.h"
#include "support/errors.h"
#include "support/faulty_storage.h"

namespace sluice::test {
namespace {

class Batching : public OnEachBackend {};

INSTANTIATE_TEST_SUITE_P(On, Batching,
                         testing::Values("cpu", "simulated", "unified", "cuda", "vulkan_unified",
                                         "vulkan_discrete"),
                         kParamName);

TEST_P(Batching, TheDrafterMatchesItsReference) {
  const Golden golden(TinyDrafter());
  Engine engine = Open({.strict = true, .drafter = TinyDrafter()});
  MemoryBudget::Claim claim(engine.memory().budget());
  engine.memory().Resize(claim, {200'000'000, engine.backend().memory().budget_bytes() / 10}, 1);
  StateMemory states(engine.backend(), engine.model().state);
  ASSERT_TRUE(engine.runner().Load({}));

  std::deque<Sequence> sequences;
  struct : RowListener {
    void OnLogits(size_t, std::span<const float>) override {}
  } deaf;
  std::vector<Dspark::Draftee> draftees;
  std::array<std::vector<float>, 4> logits;
  for (size_t p = 0; p < logits.size(); ++p) {
    const Tokens prompt = golden.Ints(fmt::format("p{}.tokens", p));
    const Segment segment = {&sequences.emplace_back(states), prompt, 0, &deaf};
    for (Pass pass(engine.model(), engine.backend(), engine.store(), {&segment, 1}); !pass.done();)
      engine.runner().Step(pass);
    draftees.push_back({segment.sequence, golden.Ints(fmt::format("p{}.anchor", p)).at(0),
                        [&logits, p](std::span<float> row) {
                          logits[p].insert(logits[p].end(), row.begin(), row.end());
                          return static_cast<TokenId>(std::ranges::max_element(row) - row.begin());
                        }});
  }
  const std::vector<Dspark::Proposal> proposals = engine.drafter()->Propose(draftees);
  for (size_t p = 0; p < logits.size(); ++p) {
    Tokens tokens;
    std::vector<float> odds;
    for (const auto& [token, confidence] : proposals[p]) {
      tokens.push_back(token);
      odds.push_back(std::log(confidence / (1 - confidence)));
    }
    const auto near = [&](const char* key) {
      return testing::Pointwise(testing::FloatNear(1e-3f),
                                golden.Floats(fmt::format("p{}.{}", p, key)));
    };
    EXPECT_EQ(tokens, golden.Ints(fmt::format("p{}.draft_tokens", p)));
    EXPECT_THAT(logits[p], near("logits"));
    EXPECT_THAT(odds, near("confidence_logits"));
  }
}

TEST_P(Batching, ResultsOfExpertsThatFailTheirCheckAreNeverUsed) {
  FaultyStorage storage;
  std::vector<std::string> warnings;
  EngineOptions options = {.strict = true, .store = {.expert_cache_bytes = 0, .prefetch = false}};
  options.storage = &storage;
  options.warn = [&](const std::string& warning) { warnings.push_back(warning); };
  Engine engine = Open(options);
  const Request request = Ask({7}, 12);
  const std::vector<float> expected = LogitsOf(engine, request);
  Request garbled = request;
  garbled.on_token = [&](TokenId) { storage.garbled_reads = 6; };
  EXPECT_TRUE(SameBits(LogitsOf(engine, garbled), expected));
  EXPECT_THAT(warnings, testing::Contains(testing::HasSubstr("checksum")));
}

class BatchingOnACard : public Batching {};
INSTANTIATE_TEST_SUITE_P(On, BatchingOnACard, testing::Values("simulated", "cuda"), kParamName);

TEST_P(BatchingOnACard, SequencesThatWaitTheirTurnLeaveIt) {
  FaultyStorage storage;
  EngineOptions options = {.strict = true,
                           .drafter = TinyDrafter(),
                           .store = {.expert_cache_bytes = 1'500'000, .prefetch = false}};
  options.storage = &storage;
  options.min_swapped_passes = 16;
  Engine engine = Open(options);
  constexpr size_t kSequences = 8;
  std::vector<Request> requests;
  std::vector<Tokens> expected, answers(kSequences);
  for (size_t i = 0; i < kSequences; ++i) {
    requests.push_back(Ask(RandomTokens(i == 1 ? 125 : 3, i), i == 0 ? 4 : 6));
    requests.back().use_prefixes = false;
    expected.push_back(Alone(engine, requests.back()));
  }
  // Slow drives make the sequences compete for the cache, so that they take turns.
  storage.max_delay_microseconds = 8000;
  Scheduler scheduler(engine);
  size_t most_swapped = 0;
  std::vector<Scheduler::Ticket> tickets;
  tickets.reserve(kSequences);
  for (size_t i = 0; i < kSequences; ++i) {
    tickets.push_back(scheduler.Submit(
        requests[i], [&, i](const Answer& answer) { answers[i] = answer.tokens; }));
  }
  const auto swapped = [](const Scheduler::Ticket& ticket) {
    const JobPtr job = ticket.lock();
    return job && job->sequence() != nullptr && job->sequence()->swapped();
  };
  while (!scheduler.idle()) {
    scheduler.Step();
    most_swapped = std::max<size_t>(most_swapped, std::ranges::count_if(tickets, swapped));
  }
  EXPECT_EQ(most_swapped, kSequences - 1);
  EXPECT_EQ(answers, expected);
}

class BatchingOnAGpu : public Batching {};
INSTANTIATE_TEST_SUITE_P(On, BatchingOnAGpu,
                         testing::Values("simulated", "unified", "cuda", "vulkan_unified",
                                         "vulkan_discrete"),
                         kParamName);

TEST_P(BatchingOnAGpu, AStrictCrowdHasTheCpusBits) {
  for (const uint64_t seed : {0, 11}) {
    const TempDir state;
    for (int run = 0; run < 2; ++run) {
      Engine engine = Open({.strict = true,
                            .drafter = seed == 0 ? "" : TinyDrafter(),
                            .prefixes = {.interval = 32},
                            .state_dir = state.path()});
      EXPECT_GT(RunCrowd(engine, seed).finished, 8);
    }
  }
}

TEST_P(BatchingOnAGpu, OnlyUnroundedPrefixesServeTheCpu) {
  const Request request = Ask(RandomTokens(20, 1));
  for (const bool strict : {false, true}) {
    const TempDir state;
    {
      Engine engine = Open({.strict = strict, .state_dir = state.path()});
      EXPECT_EQ(Session(engine).Generate(request).cached_tokens, 0);
    }
    Engine cpu(Tiny(), {.device = "cpu", .state_dir = state.path()});
    EXPECT_EQ(Scheduler(cpu).prefixes().Longest(request.prompt), strict || gpu_.unified ? 20 : 0);
  }
}

}  // namespace
}  // namespace sluice::test
