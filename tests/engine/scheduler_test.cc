#include <deque>

#include "engine/crowd.h"
#include "engine/requests.h"
#include "engine/scheduler/decode_batch_policy.h"
#include "engine/scheduler_fixture.h"
#include "support/errors.h"

namespace sluice::test {
namespace {

class Crowds : public testing::TestWithParam<int> {};
INSTANTIATE_TEST_SUITE_P(Seed, Crowds, testing::Range(1, 7));

TEST_P(Crowds, ChangeNoBitColdOrAfterARestart) {
  const TempDir state;
  const int seed = GetParam();
  size_t cached_before = 0;
  for (int run = 0; run < 2; ++run) {
    Engine engine(Tiny(), {.threads = 2,
                           .pass_rows = seed % 3 == 0 ? size_t{37} : 0,
                           .max_sequences = seed > 3 ? size_t{6} : 32,
                           .drafter = seed % 2 == 0 ? TinyDrafter() : "",
                           .prefixes = {.interval = 32},
                           .state_dir = state.path(),
                           .store = {.expert_cache_bytes = 2'000'000}});
    MemoryBudget::Claim others(engine.memory().budget());
    if (seed % 4 < 2) LeaveRoom(others, 6'000'000);
    const CrowdTally tally = RunCrowd(engine, seed);
    EXPECT_GT(tally.finished, 8);
    EXPECT_GT(tally.cached_tokens, std::exchange(cached_before, 1));
  }
}

TEST(Crowd, OfThirtyTwoAtOnceChangesNoBit) {
  Engine engine(Tiny(), {.threads = 2});
  const CrowdTally tally = RunCrowd(engine, 0);
  EXPECT_EQ(tally.max_running, 32);
  EXPECT_EQ(tally.finished, 32);
}

TEST_F(SchedulerTest, WaitingPromptsShareOneSweep) {
  Open({.store = {.expert_cache_bytes = 0, .prefetch = false}});
  for (int i = 0; i < 32; ++i) Submit(Ask(RandomTokens(10, i), 1));
  Run();
  EXPECT_EQ(scheduler_->passes(), 1);
  EXPECT_LE(engine_->runner().Totals().experts.misses, engine_->store().experts().expert_count());
}

TEST_F(SchedulerTest, WhatQueuedPromptsBeginWithIsComputedOnceAndSaved) {
  Open({});
  const Tokens common = RandomTokens(60, 1);
  Session(reference_).Generate(Ask(common + Tokens{300, 1}, 1));
  for (int i = 0; i < 8; ++i) Submit(Ask(common + Tokens{300 + i, 1}, 1));
  Run();
  EXPECT_LT(engine_->runner().Totals().flops, 1.4 * reference_.runner().Totals().flops);
  Submit(Ask(common + Tokens{400}));
  Run();
  EXPECT_EQ(answers_.back().cached_tokens, common.size());
}

TEST_F(SchedulerTest, PromptsOfDifferentScopesShareNothing) {
  Open({});
  Request request = Ask(RandomTokens(60, 1), 1);
  Session(reference_).Generate(request);
  for (const char* secret : {"a", "b", "c"}) {
    request.scope = CacheScope().Within(secret);
    Submit(request);
    if (*secret != 'a') Run();
  }
  EXPECT_GT(engine_->runner().Totals().flops, 2.9 * reference_.runner().Totals().flops);
  for (const Answer& answer : answers_) EXPECT_EQ(answer.cached_tokens, 0);
  Submit(request);
  Run();
  EXPECT_EQ(answers_.back().cached_tokens, 60);
}

TEST_F(SchedulerTest, LeavesNoPrefixWhereAPromptPartsFromThatOfAnotherScope) {
  Open({});
  const Tokens common = RandomTokens(60, 1);
  Request foreign = Ask(common + Tokens{301}, 1);
  foreign.scope = CacheScope().Within("other");
  Submit(Ask(common + Tokens{300}, 1));
  Submit(foreign);
  Run();
  EXPECT_EQ(scheduler_->prefixes().Longest(common + Tokens{302}), 0);
}

TEST_F(SchedulerTest, MemoryThatACallerHoldsIsWithheldFromTheWeightsAndTheSequences) {
  Open({});
  const uint64_t room = engine_->memory().budget().unclaimed().host;
  HeldMemory held(scheduler_->held());
  held.Resize(room / 2);
  Submit(Ask({1, 2, 3}));
  Run();
  EXPECT_EQ(answers_.back().finish, Finish::kLength);
  EXPECT_LT(engine_->memory().budget().unclaimed().host, room / 2);
  held.Resize(room);
  Submit(Ask({4, 5, 6}));
  Run();
  ASSERT_TRUE(answers_.back().error);
  EXPECT_THAT(answers_.back().error->what(), testing::HasSubstr("for answers"));
  held.Resize(0);
  Submit(Ask({4, 5, 6}));
  Run();
  EXPECT_EQ(answers_.back().finish, Finish::kLength);
}

TEST_F(SchedulerTest, ARunningSequenceDecodesInTheSamePassAsAShortPrompt) {
  Open({.always_share = true, .drafts = false});
  Submit(Ask({1, 2, 3}, 10));
  RunUntil([&] { return scheduler_->passes() == 2; });
  Submit(Ask(RandomTokens(9, 1), 3));
  Run();
  EXPECT_EQ(scheduler_->passes(), 10);
}

TEST_F(SchedulerTest, AndKeepsGettingTokensDuringALongOne) {
  Open({.drafts = false});
  const Scheduler::Ticket running = Submit(Ask({1, 2, 3}, 5000));
  RunUntil([&] { return scheduler_->passes() == 2; });
  Submit(Ask(RandomTokens(600, 1), 1));
  RunUntil([&] { return drawn_[1] > 0; });
  EXPECT_GT(drawn_[0], 4);
  Scheduler::Cancel(running);
  Run();
  EXPECT_EQ(answers_[0].tokens, Alone(reference_, Ask({1, 2, 3}, drawn_[0])));
}

TEST_F(SchedulerTest, ACancelIsAnsweredByTheNextStepAndItsRowsCostNoMore) {
  Open({.prefixes = kNoPrefixes});
  const Request other = Ask(RandomTokens(5, 2));
  const Scheduler::Ticket ticket = Submit(Ask(RandomTokens(200, 1)));
  Submit(other);
  RunUntil([&] { return engine_->runner().Totals().flops > 0; });
  Scheduler::Cancel(ticket);
  scheduler_->Step();
  EXPECT_EQ(answers_[0].prompt_tokens, 200);
  EXPECT_EQ(answers_[0].finish, Finish::kInterrupted);
  Run();
  EXPECT_EQ(answers_[1].tokens, Alone(reference_, other));
  EXPECT_LT(engine_->runner().Totals().flops, 3 * reference_.runner().Totals().flops);
}

class ReturningPrompt : public SchedulerTest {
 protected:
  // Cancels the prompt when most of it is done. Repolicy the work that it takes when it comes
  // again, over that of the whole.
  double WorkOfTheRetry(const std::function<void()>& meanwhile, const CacheScope& scope = {}) {
    Request request = Ask(RandomTokens(200, 1), 2);
    request.may_return = true;
    const Tokens expected = Alone(reference_, request);
    double done = 0;
    request.watcher.progress = [&](Task, double fraction) { done = fraction; };
    const Scheduler::Ticket ticket = Submit(request);
    RunUntil([&] { return done > 0.7; });
    Scheduler::Cancel(ticket);
    meanwhile();
    const double before = engine_->runner().Totals().flops;
    request.scope = scope;
    Submit(request);
    Run();
    EXPECT_EQ(answers_.back().tokens, expected);
    return (engine_->runner().Totals().flops - before) / reference_.runner().Totals().flops;
  }

  const Request other_ = Ask(RandomTokens(5, 2), 4);
};

TEST_F(ReturningPrompt, WaitsWhileOthersAreAnswered) {
  Open({.store = {.spine_cache_bytes = 0, .expert_cache_bytes = 0}});
  const double work = WorkOfTheRetry([&] {
    Submit(other_);
    Run();
  });
  EXPECT_LT(work, 0.35);
  EXPECT_EQ(answers_[1].tokens, Alone(reference_, other_));
}

TEST_F(ReturningPrompt, IsKeptBesideALongerOne) {
  Open({});
  Request longer = Ask(RandomTokens(300, 3), 1);
  longer.may_return = true;
  double done = 0;
  longer.watcher.progress = [&](Task, double fraction) { done = fraction; };
  const Scheduler::Ticket ticket = Submit(longer);
  RunUntil([&] { return done > 0.7; });
  Scheduler::Cancel(ticket);
  Run();
  EXPECT_LT(WorkOfTheRetry([&] { Run(); }), 0.35);
  Submit(longer);
  Run();
  EXPECT_EQ(answers_.back().cached_tokens, 300);
  EXPECT_EQ(answers_.back().tokens, Alone(reference_, longer));
}

TEST_F(ReturningPrompt, IsForgottenWithoutPrefixes) {
  Open({.prefixes = {.memory_bytes = 0}});
  EXPECT_GT(WorkOfTheRetry([&] { Run(); }), 0.99);
}

TEST_F(ReturningPrompt, IsNotTakenUpFromAnotherScope) {
  Open({});
  EXPECT_GT(WorkOfTheRetry([&] { Run(); }, CacheScope().Within("other")), 0.99);
  EXPECT_EQ(answers_.back().cached_tokens, 0);
}

TEST_F(ReturningPrompt, RidesOnInASweepThatOthersWant) {
  Open({});
  Submit(other_);
  EXPECT_LT(WorkOfTheRetry([&] { Run(); }), 0.05);
}

TEST_F(SchedulerTest, AListenersErrorEndsOnlyItsRequest) {
  Open({});
  Request failing = Ask({1, 2, 3});
  failing.on_draw = [](TokenId, auto) { Fail(ErrorKind::kIo, "broken pipe"); };
  Submit(failing);
  Submit(Ask({1, 2, 3}));
  Run();
  EXPECT_EQ(answers_[0].finish, Finish::kFailed);
  EXPECT_EQ(answers_[1].tokens, Alone(reference_, Ask({1, 2, 3})));
}

TEST_F(SchedulerTest, SequencesThatOutgrowTheBudgetArePreemptedToDisk) {
  const TempDir state;
  Open({.drafts = false, .prefixes = {.memory_bytes = 0}, .state_dir = state.path()});
  const StateShape& shape = engine_->model().state;
  const uint64_t grown = shape.Size(engine_->backend(), 2 * kKvBlockPositions + 1).host;
  MemoryBudget::Claim others(engine_->memory().budget());
  LeaveRoom(others, Pass::Size(engine_->model(), engine_->backend(), 3).host + 5 * grown / 2);
  const auto request = [](TokenId id) { return Ask({id}, 2 * kKvBlockPositions + 10); };
  for (TokenId id = 0; id < 3; ++id) Submit(request(id));
  RunUntil([&] { return drawn_[2] > 0; });
  ASSERT_EQ(scheduler_->running(), 3);
  RunUntil([&] { return scheduler_->waiting() > 0; });
  ASSERT_EQ(scheduler_->waiting(), 1);
  Run();
  for (TokenId id = 0; id < 3; ++id) EXPECT_EQ(answers_[id].tokens, Alone(reference_, request(id)));
  EXPECT_LE(engine_->runner().Totals().flops, 1.001 * reference_.runner().Totals().flops)
      << "no row is computed twice";
}

// The tokens a second that passes give, if a token alone takes 1 s, and one among eight `together`.
double TokenRate(double together) {
  DecodeBatchPolicy policy;
  double seconds = 0, tokens = 0;
  for (int pass = 0; pass < 3000; ++pass) {
    const size_t sequences = policy.together() ? 8 : 1;
    PhaseStats stats = {.seconds = sequences == 1 ? 1 : 8 * together,
                        .experts = {.hits = 1, .misses = 1}};
    stats.waiting_seconds = 0.9 * stats.seconds;
    policy.Note(sequences, sequences, stats);
    seconds += stats.seconds;
    tokens += static_cast<double>(sequences);
  }
  return tokens / seconds;
}

TEST(DecodeBatchPolicy, SharesWhereThatPaysAndLosesLittleWhereNot) {
  EXPECT_GT(TokenRate(0.5), 1.98);
  EXPECT_THAT(TokenRate(1.3), testing::AllOf(testing::Gt(0.99), testing::Lt(0.999)));
}

TEST(DecodeBatchPolicy, BatchesThatGainSurviveOneStallButNotTwo) {
  DecodeBatchPolicy policy;
  const auto note = [&](size_t sequences, double seconds) {
    policy.Note(sequences, sequences,
                {.seconds = seconds, .waiting_seconds = 0.9 * seconds, .experts = {1, 1}});
  };
  for (int pass = 0; pass < 20; ++pass) note(1, 1);
  for (int pass = 0; pass < 5; ++pass) note(32, 24);
  note(32, 500);
  EXPECT_TRUE(policy.together());
  note(32, 500);
  EXPECT_FALSE(policy.together());
}

TEST(DecodeBatchPolicy, TakesTurnsAfterASlowBatchUntilFarMoreSequencesAreReady) {
  DecodeBatchPolicy policy;
  const PhaseStats alone = {.seconds = 0.5, .waiting_seconds = 0.1, .experts = {880, 592}};
  for (int pass = 0; pass < 20; ++pass) policy.Note(1, 1, alone);
  ASSERT_TRUE(policy.together());
  // The cache holds the first sequence's experts, so the batch has hardly any hits.
  policy.Note(16, 16, {.seconds = 13, .waiting_seconds = 4, .experts = {1500, 15660}});
  policy.NoteReady(20);
  EXPECT_FALSE(policy.together());
  policy.NoteReady(64);
  EXPECT_TRUE(policy.together());
}

}  // namespace
}  // namespace sluice::test
