// The library takes its sampling defaults and its chat format as the command line does.

#include <filesystem>
#include <stdexcept>

#include <gmock/gmock.h>
#include <sluice/sluice.h>

#include "support/files.h"

namespace sluice::test {
namespace {

class LibraryModel : public testing::Test {
 protected:
  LibraryModel() {
    for (const char* part : {"qwen3", "tokenizer"}) {
      std::filesystem::copy(
          DataDir() / "families" / part, folder_.path(),
          std::filesystem::copy_options::skip_existing | std::filesystem::copy_options::recursive);
    }
  }

  const TempDir folder_;
  RunnerOptions options_ = {.memory_bytes = 1'000'000'000, .use_gpu = false, .state_dir = ""};
};

TEST_F(LibraryModel, SamplesAsItsPublisherSaysUnlessTheCallerDoes) {
  WriteFile(folder_.path() / "generation_config.json", R"({"top_k": 1})");
  Runner runner(folder_.path(), options_);
  const auto greedy = runner.Continue({1, 2, 3}, {.max_tokens = 12, .temperature = 0}).ids;
  EXPECT_EQ(runner.Continue({1, 2, 3}, {.max_tokens = 12}).ids, greedy);
  EXPECT_NE(runner.Continue({1, 2, 3}, {.max_tokens = 12, .top_k = 0}).ids, greedy);
}

TEST_F(LibraryModel, ChatsWithAnUnknownTemplateOnlyIfTheFormatIsNamed) {
  WriteFile(folder_.path() / "chat_template.jinja", "{{ messages }}");
  const auto chat = [&] {
    return Runner(folder_.path(), options_).Chat({{"user", "Hi"}}, {.max_tokens = 1});
  };
  EXPECT_THAT(chat, testing::ThrowsMessage<std::runtime_error>(testing::HasSubstr("template")));
  options_.chat_format = "chatml";
  EXPECT_EQ(chat().ids.size(), 1);
}

}  // namespace
}  // namespace sluice::test
