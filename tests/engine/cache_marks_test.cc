// The formats other than K3's, which tests/serve/server/test_prefixes.py covers.

#include "engine/generation/cache_marks.h"

#include <gmock/gmock.h>

#include "engine/scheduler/prompt_tree.h"
#include "text/marker_formats.h"

namespace sluice::test {
namespace {

ContentPart MarkedPart(const char* text) {
  ContentPart part = text;
  part.ends_shared_prefix = true;
  return part;
}

TEST(CacheMarks, EndWithinTheMarkedTextInEveryFormatAndRole) {
  for (const char* name : {"qwen3.6", "qwen3-coder", "granite-3.0", "granite-3.1", "deepseek-v4"}) {
    const NamedFormat format(name);
    for (size_t marked = 0; marked < 4; ++marked) {
      SCOPED_TRACE(fmt::format("{}, message {}", name, marked));
      ChatRequest chat = {{{Role::kSystem, {"s"}},
                           {Role::kUser, {"a"}},
                           {.role = Role::kAssistant, .tool_calls = {{"1", "f", "{}"}}},
                           {.role = Role::kTool, .content = {"r"}, .tool_call_id = "1"}}};
      std::vector<ContentPart>& content = chat.messages[marked].content;
      content = {MarkedPart("The document ends here."), "Why?"};
      const api::TokenizedPrompt prompt = {format->Encode(chat)};
      const std::vector<api::CacheMark> marks =
          api::FindCacheMarks(*format.operator->(), chat, prompt);
      ASSERT_EQ(marks.size(), 1);
      EXPECT_FALSE(marks[0].ends_message);
      EXPECT_EQ(format->Encode(chat), prompt.ids);
      EXPECT_THAT(format.tokenizer().Decode(std::span(prompt.ids).first(marks[0].position)),
                  testing::HasSubstr("The document ends"));
      content[1] = "\n\nAnother question.";
      EXPECT_GE(CommonLength(format->Encode(chat), prompt.ids), marks[0].position);
    }
  }
}

TEST(CacheMarks, OnlyTheLastFourCount) {
  const NamedFormat format("qwen3.6");
  ChatRequest chat = {{{Role::kUser, std::vector(100, MarkedPart("word"))}}};
  const api::TokenizedPrompt prompt = {format->Encode(chat)};
  const std::vector<api::CacheMark> marks = api::FindCacheMarks(*format.operator->(), chat, prompt);
  ASSERT_EQ(marks.size(), api::kMaxCacheMarks);
  EXPECT_TRUE(marks.back().ends_message);
}

}  // namespace
}  // namespace sluice::test
