// No client's request keeps another's waiting. These tests count tokens and passes, never time.

#include "engine/scheduler/side_credit.h"
#include "engine/scheduler_fixture.h"

namespace sluice::test {
namespace {

class Fairness : public SchedulerTest {
 protected:
  // Submits `choices` of `request` as one client's, and returns the index of the first.
  size_t Client(Request request, size_t choices = 1) {
    const size_t first = answers_.size();
    request.group = scheduler_->NewGroup();
    for (size_t i = 0; i < choices; ++i, ++request.sampling.seed) {
      requests_.push_back(request);
      Submit(request);
    }
    return first;
  }

  void RunUntilAnswered(size_t index) {
    RunUntil([&] { return answers_[index].prompt_tokens > 0; });
  }
  void RunUntilUnderWay() {
    RunUntil([&] { return engine_->runner().Totals().flops > 0; });
  }
  void ExpectAnswersAsAlone() {
    Run();
    for (size_t i = 0; i < requests_.size(); ++i)
      EXPECT_EQ(answers_[i].tokens, Alone(reference_, requests_[i])) << i;
  }

  std::vector<Request> requests_;
};

TEST_F(Fairness, ALoneRequestHasEveryPlaceAndEveryPass) {
  Open({.max_sequences = 8, .always_share = true, .drafts = false});
  Client(Ask({1, 2, 3}, 5), 8);
  Run();
  EXPECT_EQ(scheduler_->passes(), 5);
}

TEST_F(Fairness, ItsChoicesGiveUpPlacesAndLoseNoWork) {
  Open({.max_sequences = 6, .always_share = true, .drafts = false, .prefixes = kNoPrefixes});
  Client(Ask({1, 2, 3}, 12), 6);
  RunUntil([&] { return drawn_[5] > 0; });
  const size_t second = Client(Ask({4, 5, 6}, 12), 6);
  RunUntil([&] { return drawn_[second + 2] > 1; });
  EXPECT_EQ(drawn_[second + 3], 0) << "each has half of the places";
  RunUntilAnswered(Client(Ask({7, 8, 9}, 3)));
  EXPECT_EQ(scheduler_->running(), 6);
  EXPECT_LT(drawn_[0], 12);
  EXPECT_LT(drawn_[5], drawn_[0]);
  ExpectAnswersAsAlone();
  EXPECT_LE(engine_->runner().Totals().flops, reference_.runner().Totals().flops);
}

TEST_F(Fairness, ANewChatGetsAPassWithoutThem) {
  Open({.always_share = true, .drafts = false});
  Client(Ask({1, 2, 3}, 4), 8);
  RunUntil([&] { return scheduler_->passes() == 1; });
  RunUntilAnswered(Client(Ask({4, 5, 6}, 1)));
  EXPECT_EQ(drawn_[0], 1);
}

TEST_F(Fairness, ChoicesThatFillTheMemoryGiveUpSome) {
  Open({.always_share = true, .drafts = false, .prefixes = kNoPrefixes});
  const uint64_t state = engine_->model().state.Size(engine_->backend(), 1).host;
  MemoryBudget::Claim others(engine_->memory().budget());
  LeaveRoom(others, Pass::Size(engine_->model(), engine_->backend(), 16).host + 10 * state);
  Client(Ask({1}, 12), 12);
  RunUntil([&] { return scheduler_->passes() == 2; });
  const size_t running = scheduler_->running();
  ASSERT_LT(running, 12);
  Request large = Ask({4}, 1);
  large.prompt_result_bytes = state;
  HeldMemory held(scheduler_->held());
  held.Resize((9 - running) * state);
  RunUntilAnswered(Client(large));
  EXPECT_LT(drawn_[0], 12);
  ExpectAnswersAsAlone();
}

TEST_F(Fairness, AShortPromptOvertakesQueuedLongOnes) {
  Open({});
  Client(Ask(RandomTokens(200, 1), 1));
  RunUntilUnderWay();
  for (int i = 0; i < 2; ++i) Client(Ask(RandomTokens(140, 2 + i), 1));
  RunUntilAnswered(Client(Ask({1, 2, 3}, 1)));
  EXPECT_EQ(drawn_[0] + drawn_[1] + drawn_[2], 0);
  Run();
  EXPECT_EQ(scheduler_->passes(), 3) << "the queued ones still share a pass";
}

TEST_F(Fairness, AlsoIfLongPromptsHaveEveryPlace) {
  Open({.max_sequences = 2});
  for (int i = 0; i < 3; ++i) Client(Ask(RandomTokens(200, i), 1));
  RunUntilUnderWay();
  RunUntilAnswered(Client(Ask({1, 2, 3}, 1)));
  EXPECT_EQ(drawn_[0] + drawn_[1] + drawn_[2], 0);
  ExpectAnswersAsAlone();
}

TEST_F(Fairness, AndOneThatArrivesWithItOrTakesSeveralPasses) {
  Open({.pass_rows = 150});
  Client(Ask(RandomTokens(300, 1), 1));
  RunUntilAnswered(Client(Ask({1, 2, 3}, 1)));
  EXPECT_EQ(answers_.back().prefill.passes, scheduler_->passes());
  const double flops = engine_->runner().Totals().flops;
  RunUntil([&] { return scheduler_->passes() == 2; });
  RunUntilAnswered(Client(Ask({4, 5, 6}, 1)));
  EXPECT_EQ(drawn_[0], 0);
  Run();
  EXPECT_LT(20 * flops, engine_->runner().Totals().flops);
}

TEST_F(Fairness, AnEndlessStreamOfShortOnesDoesNotStarveALongOne) {
  Open({.max_sequences = 2, .always_share = true, .drafts = false, .prefixes = kNoPrefixes});
  for (TokenId id = 0; id < 2; ++id) Client(Ask({id}, 2 + id));
  RunUntilUnderWay();
  const size_t index = Client(Ask(RandomTokens(260, 1), 1));
  while (drawn_[index] == 0) {
    ASSERT_LT(answers_.size(), 5000);
    if (scheduler_->waiting() < 3) Client(Ask({5}, 2));
    scheduler_->Step();
  }
}

TEST(SideCredit, GivesEachClassAQuarterOfTheTimeAndLendsLittle) {
  SideCredit credit;
  double main = 0, side = 0;
  for (int step = 0; step < 10'000; ++step) {
    const bool runs = credit.MayBorrow(SideClass::kMedium);
    credit.NoteStep(runs ? std::optional(SideClass::kMedium) : std::nullopt, 0.1);
    (runs ? side : main) += 0.1;
  }
  EXPECT_NEAR(side / (main + side), 0.25, 0.002);
  credit.NoteStep(SideClass::kLong, 1000);
  EXPECT_FALSE(credit.MayBorrow(SideClass::kLong));
  EXPECT_TRUE(credit.HasCredit(SideClass::kShort));
}

TEST(SideCredit, GivesNoneBesideAWideGroupWhoseRowsCostNothing) {
  for (const double wide_seconds : {0.75, 4.0}) {
    SideCredit credit;
    credit.NoteNarrowPass(1);
    credit.NoteStep(std::nullopt, wide_seconds);
    credit.NoteWidePass(wide_seconds);
    EXPECT_EQ(credit.HasCredit(SideClass::kShort), wide_seconds > 1);
  }
}

}  // namespace
}  // namespace sluice::test
