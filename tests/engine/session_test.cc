#include "engine/requests.h"
#include "support/errors.h"
#include "support/faulty_storage.h"
#include "support/files.h"

namespace sluice::test {
namespace {

// Stops at that many questions from now.
Request StoppingAfter(int polls, Request request) {
  request.watcher.stop_requested = [polls]() mutable { return polls-- <= 0; };
  return request;
}

class SessionTest : public testing::Test {
 protected:
  Engine Open(EngineOptions options = {}) {
    options.storage = &storage_;
    return {DataDir() / "k3-tiny", std::move(options)};
  }

  Tokens Cold(const Tokens& prompt) { return Session(engine_).Generate(Ask(prompt)).tokens; }

  FaultyStorage storage_;
  Engine engine_ = Open();
  Session session_{engine_};
  const Tokens first_ = {3, 1, 4, 1, 5, 9, 2, 6};
};

TEST_F(SessionTest, TheSeedAloneDecidesTheSample) {
  Request request = Ask(first_);
  EXPECT_EQ(session_.Generate(request).tokens, Cold(first_));
  request.sampling.seed = 6;
  EXPECT_NE(session_.Generate(request).tokens, Cold(first_));
}

TEST_F(SessionTest, EndsAtAStopTokenOrTheLimit) {
  Request request = Ask(first_);
  const Answer full = session_.Generate(request);
  EXPECT_EQ(full.finish, Finish::kLength);
  EXPECT_EQ(full.decode.passes, 5);
  request.stop_tokens = {full.tokens[2]};
  const Answer cut = session_.Generate(request);
  EXPECT_EQ(cut.finish, Finish::kStop);
  EXPECT_EQ(cut.tokens, Tokens(full.tokens.begin(), full.tokens.begin() + 3));
}

TEST_F(SessionTest, ASecondTurnComputesOnlyItsOwnTokens) {
  const Tokens second = first_ + session_.Generate(Ask(first_)).tokens + Tokens{7, 7};
  const Answer answer = session_.Generate(Ask(second));
  EXPECT_EQ(answer.cached_tokens, first_.size() + 5);
  EXPECT_EQ(answer.tokens, Cold(second));
}

TEST_F(SessionTest, AnotherPromptStartsOver) {
  session_.Generate(Ask(first_));
  for (const Tokens& other : {Tokens{3, 1, 4}, Tokens{8}}) {
    const Answer answer = session_.Generate(Ask(other));
    EXPECT_EQ(answer.cached_tokens, 0);
    EXPECT_EQ(answer.tokens, Cold(other));
  }
}

TEST_F(SessionTest, AnInterruptedPromptCanBeWithdrawnOrResumed) {
  const Tokens history = first_ + session_.Generate(Ask(first_)).tokens;
  const Answer stopped = session_.Generate(StoppingAfter(20, Ask(history + Tokens{1, 2, 3})));
  EXPECT_EQ(stopped.finish, Finish::kInterrupted);
  EXPECT_TRUE(stopped.tokens.empty());

  const Tokens changed = history + Tokens{9, 9};
  EXPECT_EQ(session_.Generate(StoppingAfter(20, Ask(changed))).cached_tokens, history.size() - 1);
  const Answer resumed = session_.Generate(Ask(changed));
  EXPECT_EQ(resumed.cached_tokens, changed.size());
  EXPECT_EQ(resumed.tokens, Cold(changed));
}

TEST_F(SessionTest, AnAnswerInterruptedAnywhereLosesNothing) {
  for (int polls = 0; polls < 250; polls += 17) {
    Session session(engine_);
    const Tokens next =
        first_ + session.Generate(StoppingAfter(polls, Ask(first_))).tokens + Tokens{7};
    const Answer answer = session.Generate(Ask(next));
    EXPECT_EQ(answer.tokens, Cold(next)) << polls;
    if (next.size() > first_.size() + 1) {
      EXPECT_GE(answer.cached_tokens, next.size() - 2) << polls;
    }
  }
}

TEST_F(SessionTest, GoesOnAfterAFailedRead) {
  Engine engine = Open({.store = {.spine_cache_bytes = 0, .expert_cache_bytes = 0}});
  Session session(engine);
  Request request = Ask(first_);
  request.on_token = [&](TokenId) { storage_.failing = true; };
  const Answer cut = session.Generate(request);
  EXPECT_EQ(cut.tokens.size(), 1);
  ASSERT_EQ(cut.finish, Finish::kFailed);
  EXPECT_THAT(cut.error->what(), testing::HasSubstr(".safetensors"));
  EXPECT_THAT([&] { session.Generate(Ask({1})); }, FailsWith(ErrorKind::kIo, ".safetensors"));
  storage_.failing = false;
  EXPECT_EQ(session.Generate(Ask(first_)).tokens, Cold(first_));
}

TEST_F(SessionTest, ALongPromptTakesSeveralPassesAndReportsSteadyProgress) {
  Engine engine = Open({.pass_rows = 3});
  Request request = Ask(first_);
  std::vector<double> fractions;
  request.watcher.progress = [&](Task task, double fraction) {
    if (task == Task::kPrompt) fractions.push_back(fraction);
  };
  const Answer answer = Session(engine).Generate(request);
  EXPECT_EQ(answer.prefill.passes, 3);
  EXPECT_EQ(answer.tokens, Cold(first_));
  for (size_t i = 1; i < fractions.size(); ++i) EXPECT_GE(fractions[i], fractions[i - 1] - 1e-9);
  EXPECT_NEAR(fractions.back(), 1, 1e-9);
}

TEST_F(SessionTest, PreloadingLeavesNothingToRead) {
  Engine engine = Open({.preload_experts = true});
  const Answer answer = Session(engine).Generate(Ask(first_));
  EXPECT_EQ(answer.load.experts.misses, 320);
  EXPECT_EQ(answer.prefill.experts.misses + answer.decode.experts.misses, 0);
}

TEST_F(SessionTest, BadRequestsAreRefusedBeforeAnyRead) {
  Engine small = Open({.memory_bytes = 1'000'000});
  const uint64_t reads = storage_.reads;
  const auto generate = [&](const Request& request) {
    return [=, this] { session_.Generate(request); };
  };
  EXPECT_THAT(generate(Ask({})), FailsWith(ErrorKind::kInput, "empty"));
  EXPECT_THAT(generate(Ask({1, 512})), FailsWith(ErrorKind::kInput, "id 512", "0 to 511"));
  EXPECT_THAT(generate(Ask({-1})), FailsWith(ErrorKind::kInput, "id -1"));
  EXPECT_THAT(generate(Ask({1}, SIZE_MAX)), FailsWith(ErrorKind::kInput, "1048576 positions"));
  EXPECT_THAT([&] { Session(small).Generate(Ask(first_)); },
              FailsWith(ErrorKind::kMemory, "1.00 MB", "--memory"));
  EXPECT_EQ(storage_.reads, reads);
}

TEST_F(SessionTest, SaysWhenItCannotDoAsAsked) {
  std::vector<std::string> warnings;
  storage_.direct = false;
  Open({.memory_bytes = UINT64_MAX, .warn = [&](const auto& text) { warnings.push_back(text); }});
  EXPECT_THAT(warnings, testing::ElementsAre(testing::HasSubstr("of memory is available"),
                                             testing::HasSubstr("no direct reads")));
}

TEST(RouteTrace, ReadsWhatIsWrittenAndRepeatsIt) {
  const RouteShape shape = {.layers = 2, .experts = 9, .top_k = 2};
  const std::vector<uint32_t> first = {8, 0, 1, 2}, second = {3, 4, 6, 5};
  const RouteTrace trace(RouteHeaderLine(shape, "m") + RouteLine(shape, 0, true, first) + "\r\n" +
                             RouteLine(shape, 1, false, second),
                         "f", shape);
  EXPECT_EQ(trace.tokens(), 2);
  EXPECT_EQ(trace.At(0, 0)[0], 8);
  EXPECT_EQ(trace.At(5, 1)[1], 5);
}

TEST(RouteTrace, NamesTheLineThatDoesNotFit) {
  const std::pair<const char*, const char*> cases[] = {
      {R"({"experts":[[1,2],[1,2]]})", "2 layers"}, {R"({"experts":[[1]]})", "2 experts"},
      {R"({"experts":[[1,9]]})", "9 is no expert"}, {R"({"experts":[[1,-1]]})", "-1 is no expert"},
      {R"({"experts":[[1,1]]})", "twice"},          {R"({"experts":[[1,)", "JSON"}};
  for (const auto& each : cases) {
    EXPECT_THAT(
        [&] {
          RouteTrace(std::string("{}\n") + each.first, "f", {1, 9, 2});
        },
        FailsWith(ErrorKind::kInput, "f, line 2", each.second));
  }
  EXPECT_THAT([] { RouteTrace("{}", "f", {1, 9, 2}); }, FailsWith(ErrorKind::kInput, "no routes"));
}

}  // namespace
}  // namespace sluice::test
