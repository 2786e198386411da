#include <vector>

#include <gmock/gmock.h>
#include <sluice/sluice.h>

#include "support/files.h"

namespace sluice::test {
namespace {

std::string Demo() { return DataDir() / ".." / ".." / "demo" / "model"; }

TEST(Library, StreamsWhatItReturnsAndRepeatsItself) {
  Runner runner(Demo(), {.memory_bytes = 1'000'000'000, .state_dir = ""});
  std::string streamed;
  Generation generation = {.max_tokens = 12,
                           .effort = "none",
                           .on_text = [&](std::string_view text) { streamed += text; }};
  const Completion first = runner.Chat({{"user", "Tell me a story."}}, generation);
  EXPECT_EQ(first.text, streamed);
  EXPECT_EQ(first.finish_reason, "length");
  EXPECT_EQ(runner.Chat({{"user", "Tell me a story."}}, generation).ids, first.ids);

  const std::vector<int32_t> ids = runner.Tokenize("Once upon a");
  size_t rows = 0;
  EXPECT_EQ(
      runner.Continue(ids, {.max_tokens = 1, .temperature = 0, .on_logits = [&](auto) { ++rows; }})
          .text,
      " time");
  EXPECT_EQ(rows, ids.size());
  EXPECT_EQ(runner.Continue({1}, {.should_stop = [] { return true; }}).finish_reason,
            "interrupted");
  EXPECT_THAT(
      [&] {
        runner.Chat({{"robot", "Hi"}});
      },
      testing::ThrowsMessage<std::runtime_error>(testing::HasSubstr("robot")));
}

}  // namespace
}  // namespace sluice::test
