// Which states the prefix cache saves, and which it keeps under a cap.

#include <gmock/gmock.h>

#include "engine/scheduler_fixture.h"

namespace sluice::test {
namespace {

using testing::ElementsAre, testing::Ge;

class PrefixChoice : public SchedulerTest {
 protected:
  void OpenWith(PrefixOptions prefixes) {
    scheduler_.reset();
    Open({.drafts = false,
          .prefixes = prefixes,
          .state_dir = state_.path(),
          .store = {.packing = Packing::kOff}});
  }
  void Restart() { scheduler_.emplace(*engine_); }

  size_t Cached(Request request) {
    Submit(std::move(request));
    Run();
    scheduler_->prefixes().Flush();
    return answers_.back().cached_tokens;
  }

  // Returns a cap that holds `count` prefixes of less than a KV block, and not one more.
  uint64_t RoomFor(size_t count) {
    const uint64_t bytes = reference_.model().state.SnapshotSize(1).host;
    return count * bytes + bytes / 2;
  }

  // Lets `chats` conversations take three turns each, and returns the cached tokens of all turns
  // but the first. A first turn has 20 tokens, and each later one 12 more.
  std::vector<size_t> TakeTurns(
      size_t chats, const std::function<void()>& after_turn = [] {}) {
    std::vector<Tokens> prompts(chats);
    for (size_t i = 0; i < chats; ++i) prompts[i] = RandomTokens(20, i);
    std::vector<size_t> cached;
    for (size_t turn = 0; turn < 3 * chats; ++turn) {
      Tokens& prompt = prompts[turn % chats];
      Request request = Ask(prompt, 2);
      request.breakpoints = {prompt.size() - 5};
      const size_t kept = Cached(request);
      if (turn >= chats) cached.push_back(kept);
      prompt = prompt + answers_.back().tokens + RandomTokens(10, 100 + turn);
      after_turn();
    }
    return cached;
  }

  TempDir state_;
  const Tokens document_ = RandomTokens(70, 1);
};

TEST_F(PrefixChoice, ADocumentIsComputedTwiceThoughTheFirstQuestionsBeginAlike) {
  OpenWith({});
  const auto ask = [&](const Tokens& question) {
    Restart();
    return Cached(Ask(document_ + question, 1));
  };
  EXPECT_EQ(ask({300, 301, 302}), 0);
  EXPECT_EQ(ask({300, 301, 303}), 0);
  EXPECT_EQ(ask({300, 301, 304}), 72);
  const Request other = Ask(document_ + Tokens{305}, 3);
  EXPECT_GE(Cached(other), document_.size() - kMinSharedTokens);
  EXPECT_EQ(answers_.back().tokens, Alone(reference_, other));
}

TEST_F(PrefixChoice, ItsEndIsTakenFromTheTextIfThatHasOne) {
  OpenWith({.disk_bytes = 0});
  std::vector<size_t> cached;
  for (const Tokens& question : {Tokens{300, 301}, {300, 302}, {303}}) {
    Request request = Ask(document_ + question, 1);
    request.find_boundary = [](size_t from, size_t to) { return from < 70 && 70 <= to ? 70 : 0; };
    cached.push_back(Cached(request));
  }
  EXPECT_THAT(cached, ElementsAre(0, 0, 70));
  EXPECT_EQ(scheduler_->prefixes().additions(), 4) << "three prompts, and the document once";
}

TEST_F(PrefixChoice, AnotherScopesPromptsTeachNothing) {
  for (const uint64_t disk_bytes : {uint64_t{0}, RoomFor(10)}) {
    OpenWith({.disk_bytes = disk_bytes});
    Request foreign = Ask(document_ + Tokens{300}, 1);
    foreign.scope = CacheScope().Within("other");
    Cached(foreign);
    if (disk_bytes > 0) Restart();
    Cached(Ask(document_ + Tokens{301}, 1));
    EXPECT_EQ(scheduler_->prefixes().Longest(document_ + Tokens{302}), 0);
  }
}

TEST_F(PrefixChoice, EachConversationKeepsOneStateInMemory) {
  OpenWith({.memory_bytes = RoomFor(3), .disk_bytes = 0});
  EXPECT_THAT(TakeTurns(3), ElementsAre(20, 20, 20, 32, 32, 32));
}

TEST_F(PrefixChoice, AndOnDiskAcrossRestarts) {
  OpenWith({.memory_bytes = 0, .disk_bytes = RoomFor(2)});
  const std::vector<size_t> cached = TakeTurns(2, [&] { Restart(); });
  EXPECT_THAT(cached, ElementsAre(Ge(20), Ge(20), Ge(32), Ge(32)));
}

TEST_F(PrefixChoice, WhatWouldBeEvictedUnusedIsNotWritten) {
  OpenWith({.memory_bytes = 0, .disk_bytes = RoomFor(3)});
  EXPECT_THAT(TakeTurns(2), ElementsAre(21, 20, 33, 32));
  // Of 18 states it writes the six prompts, the first conversation's three answers, and one
  // breakpoint while the cache is still empty.
  EXPECT_LT(scheduler_->prefixes().bytes_written(), RoomFor(10));
}

TEST_F(PrefixChoice, ConversationsThatDoNotAllFitDoNotEvictEachOtherInTurn) {
  OpenWith({.memory_bytes = 0, .disk_bytes = RoomFor(2)});
  EXPECT_THAT(TakeTurns(3), ElementsAre(0, 20, 20, 0, 32, 32));
}

TEST_F(PrefixChoice, ASharedDocumentOutlastsTheQuestionsAboutIt) {
  OpenWith({.memory_bytes = 0, .disk_bytes = RoomFor(3)});
  std::vector<size_t> cached;
  for (TokenId id = 300; id < 306; ++id) cached.push_back(Cached(Ask(document_ + Tokens{id}, 2)));
  EXPECT_THAT(cached, ElementsAre(0, 0, 70, 70, 70, 70));
}

TEST_F(PrefixChoice, ASharedSystemPromptDoesNotCostAConversationItsState) {
  OpenWith({.memory_bytes = 0, .disk_bytes = RoomFor(2)});
  std::vector<Tokens> prompts = {RandomTokens(8, 1) + RandomTokens(12, 2),
                                 RandomTokens(8, 1) + RandomTokens(12, 3)};
  std::vector<size_t> cached;
  for (size_t turn = 0; turn < 6; ++turn) {
    Request request = Ask(prompts[turn % 2], 1);
    request.system_end = 8;
    cached.push_back(Cached(request));
    prompts[turn % 2] = prompts[turn % 2] + RandomTokens(10, 100 + turn);
  }
  EXPECT_THAT(cached, ElementsAre(0, 8, 20, 20, 30, 30));
}

TEST_F(PrefixChoice, AMarkedDocumentEvictsSingleQuestionsFromBefore) {
  OpenWith({.memory_bytes = 0, .disk_bytes = RoomFor(3)});
  for (size_t i = 0; i < 4; ++i) Cached(Ask(RandomTokens(10, 10 + i), 1));
  Request marked = Ask(document_ + Tokens{300}, 1);
  marked.marked_breakpoints = {document_.size()};
  Cached(marked);
  EXPECT_EQ(Cached(Ask(document_ + Tokens{301}, 1)), document_.size());
}

TEST(Retention, ForgetsConversationsThatHaveEnded) {
  Retention retention([](const PrefixId&) { return true; });
  const PrefixTime now = PrefixTime::clock::now();
  for (TokenId id = 0; id < 100; ++id) retention.NoteSaved(0, Tokens{id}, PrefixRole::kTurn, now);
  const PrefixRanks ranks = retention.Ranks(now);
  EXPECT_EQ(ranks.Of({0, TokensKey(Tokens{99})}), PrefixRanks::kNeeded);
  EXPECT_EQ(ranks.Of({0, TokensKey(Tokens{0})}), PrefixRanks::kSpare);
  EXPECT_TRUE(retention.Ranks(now + std::chrono::hours(2)).above_spare.empty());
}

TEST(PromptHistory, IsBoundedAndExpires) {
  PromptHistory history(8);
  const PrefixTime now = PrefixTime::clock::now();
  history.Add(0, Tokens{1, 2, 3, 4}, now);
  EXPECT_EQ(history.Divergence(0, Tokens{1, 2, 3, 4, 5}), 0);
  EXPECT_EQ(history.Divergence(0, Tokens{1, 2, 9}), 2);
  history.Add(0, Tokens{5, 6, 7, 8, 9}, now);
  EXPECT_EQ(history.Divergence(0, Tokens{1, 2, 9}), 0);
  EXPECT_EQ(history.Divergence(0, Tokens{5, 6, 0}), 2);
  history.RemoveExpired(now + std::chrono::days(31));
  EXPECT_EQ(history.Divergence(0, Tokens{5, 6, 0}), 0);
}

}  // namespace
}  // namespace sluice::test
