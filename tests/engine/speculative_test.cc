#include <gmock/gmock.h>

#include "engine/requests.h"

namespace sluice::test {
namespace {

Tokens Copied(const Tokens& text, size_t count) {
  Tokens tokens;
  for (const Draft& draft : CopyFromContext(text)) tokens.push_back(draft.token);
  tokens.resize(std::min(count, tokens.size()));
  return tokens;
}

TEST(CopyFromContext, FollowsTheLongestMatch) {
  EXPECT_EQ(Copied({1, 2, 3, 4, 9, 2, 5, 1, 2}, 3), (Tokens{3, 4, 9}));
  EXPECT_EQ(Copied({2, 3, 2, 5, 2}, 1), Tokens{5});
  EXPECT_EQ(Copied({7, 8, 7}, 4), (Tokens{8, 7, 8, 7}));
  EXPECT_EQ(Copied({1, 2, 3}, 4), Tokens{});
}

// How many of seven drafts it takes, after passes of a machine on which a further row costs this
// part of the first: in bytes if the drives are the limit, and otherwise in arithmetic.
size_t DraftsTaken(double chance, double further_row, bool drives) {
  DraftGate gate;
  for (int pass = 0; pass < 40; ++pass) {
    const size_t rows = pass % 2 == 0 ? 1 : 8;
    const double cost = 1 + further_row * static_cast<double>(rows - 1);
    gate.Note(rows, {.seconds = cost + 0.01,
                     .waiting_seconds = drives ? cost : 0,
                     .experts = {.bytes_read = drives ? static_cast<uint64_t>(1e9 * cost) : 0}});
  }
  std::vector<std::vector<double>> survival = {{chance}};
  while (survival[0].size() < 7) survival[0].push_back(survival[0].back() * chance);
  return gate.Choose(survival).lengths[0];
}

TEST(DraftGate, TakesTheLengthThatGivesMostTokensASecond) {
  for (const bool drives : {false, true}) {
    EXPECT_EQ(DraftsTaken(0.99, 0.2, drives), 7);
    EXPECT_EQ(DraftsTaken(0.6, 0.2, drives), 2);
    EXPECT_EQ(DraftsTaken(0.1, 0.2, drives), 0);
    EXPECT_EQ(DraftsTaken(0.8, 0.9, drives), 0);
  }
}

// Its drafts are certain, so that the gate takes them whatever the clock says.
class Dictation final : public LogitsProcessor {
 public:
  explicit Dictation(Tokens drafts) : drafts_(std::move(drafts)) {}

  void Restrict(std::span<float> /*logits*/) override {}
  void Push(TokenId /*token*/) override { ++said_; }
  Tokens Forced() override { return {drafts_.begin() + said_, drafts_.end()}; }

 private:
  Tokens drafts_;
  ptrdiff_t said_ = 0;
};

class DraftsTest : public testing::TestWithParam<double> {
 protected:
  DraftsTest() { request_.sampling.temperature = GetParam(); }

  Engine engine_{Tiny(), {.threads = 2}};
  Request request_ = Ask(RandomTokens(kKvBlockPositions - 9, 1), 30);
};
INSTANTIATE_TEST_SUITE_P(Temperature, DraftsTest, testing::Values(0.0, 1.0));

TEST_P(DraftsTest, ThoseThatAreRightSavePasses) {
  const Tokens truth = Alone(engine_, request_);
  request_.logits_processor = std::make_shared<Dictation>(truth);
  const Answer answer = Session(engine_).Generate(request_);
  EXPECT_EQ(answer.tokens, truth);
  EXPECT_EQ(answer.decode.passes, 1);
  EXPECT_EQ(answer.accepted_tokens, 28);
}

TEST_P(DraftsTest, RejectedRowsLeaveNoTraceInTheState) {
  const Tokens truth = Alone(engine_, request_);
  for (const size_t wrong : {1, 2, 9, 10, 28}) {
    Tokens drafts = truth;
    drafts[wrong] ^= 1;
    request_.logits_processor = std::make_shared<Dictation>(drafts);
    Session session(engine_);
    const Answer answer = session.Generate(request_);
    EXPECT_EQ(answer.tokens, truth);
    EXPECT_GT(answer.drafted_tokens, answer.accepted_tokens);
    const Request next = Ask(request_.prompt + truth + Tokens{1});
    const Answer later = session.Generate(next);
    EXPECT_EQ(later.cached_tokens, next.prompt.size() - 2);
    EXPECT_EQ(later.tokens, Alone(engine_, next));
  }
}

TEST_P(DraftsTest, AStopTokenAmongThemEndsTheAnswer) {
  Tokens truth = Alone(engine_, request_);
  request_.logits_processor = std::make_shared<Dictation>(truth);
  request_.stop_tokens = {truth[5]};
  truth.erase(std::ranges::find(truth, truth[5]) + 1, truth.end());
  EXPECT_EQ(Session(engine_).Generate(request_).tokens, truth);
}

TEST(Proposals, LearnFromTheSequenceWithoutSpendingARow) {
  for (const bool right : {true, false}) {
    Acceptance all_requests;
    Proposals proposals(all_requests);
    Request request = Ask({1});
    Tokens text = request.prompt;
    request.draft_source = [&](auto) { return Tokens{text.back() + (right ? 1 : 2)}; };
    while (text.size() < 30) {
      proposals.Gather(request, text, 512);
      proposals.Score(text.emplace_back(text.back() + 1));
    }
    proposals.Gather(request, text, 512);
    EXPECT_NEAR(proposals.Best(1).survival.at(0), right ? 1 : 0, 0.01);
  }
}

class SmallDrafterTest : public testing::Test {
 protected:
  static constexpr size_t kBound = SmallDrafter::kMaxCatchUpTokens;

  Tokens Proposed() {
    Tokens tokens;
    const auto likeliest = [](std::span<float> logits) {
      return static_cast<TokenId>(std::ranges::max_element(logits) - logits.begin());
    };
    for (const Proposal& each : drafter_.Propose(likeliest)) tokens.push_back(each.token);
    return tokens;
  }

  const std::filesystem::path model_ = DataDir() / "families" / "llama";
  Engine engine_{model_, {.threads = 2, .always_share = true, .drafter = model_}};
  SmallDrafter& drafter_ = *engine_.small_drafter();
};

TEST_F(SmallDrafterTest, CatchesUpInBoundedCallsAndOnlyThenProposes) {
  Request request = Ask(RandomTokens(2 * kBound + 10, 1), 1);
  request.sampling.temperature = 0;
  for (size_t call = 1; call <= 2; ++call) {
    EXPECT_FALSE(drafter_.CatchUp(this, {}, request.prompt));
    EXPECT_EQ(Proposed(), Tokens{});
    EXPECT_EQ(drafter_.rows_computed(), call * kBound);
  }
  EXPECT_TRUE(drafter_.CatchUp(this, {}, request.prompt));
  EXPECT_EQ(Proposed().at(0), Alone(engine_, request).at(0));
}

TEST_F(SmallDrafterTest, ProposesForAShortPromptInTheFirstDecodePass) {
  Session(engine_).Generate(Ask(RandomTokens(40, 1), 3));
  // Catching up takes the prompt's 40 rows, and each further row gives a proposed token.
  EXPECT_GT(drafter_.rows_computed(), 40);
}

// There are more sequences than the drafter has states for, and they must not displace each other.
TEST_F(SmallDrafterTest, DoesBoundedWorkInAStepAndStillCatchesUp) {
  Scheduler scheduler(engine_);
  for (int i = 0; i < 3; ++i) {
    Request request = Ask(RandomTokens(i == 0 ? 10 : 2 * kBound + 10, i), 12);
    request.scope = CacheScope().Within(std::to_string(i));
    scheduler.Submit(request, [](const Answer& answer) { EXPECT_FALSE(answer.error); });
  }
  std::vector<size_t> rows;  // The drafter's rows in each step in which it ran.
  while (!scheduler.idle()) {
    const size_t before = drafter_.rows_computed();
    scheduler.Step();
    if (drafter_.rows_computed() > before) rows.push_back(drafter_.rows_computed() - before);
  }
  // The first step takes the short sequence too, and the third ends the first long one.
  ASSERT_GE(rows.size(), 3);
  EXPECT_LT(rows[0], kBound + 20);
  EXPECT_EQ(rows[1], kBound);
  EXPECT_THAT(rows[2], testing::AllOf(testing::Gt(10), testing::Lt(kBound)));
  EXPECT_LE(std::ranges::max(rows),
            SmallDrafter::kMaxSequences * (kBound + SmallDrafter::kMaxTokens));
}

}  // namespace
}  // namespace sluice::test
