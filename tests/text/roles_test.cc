#include <algorithm>
#include <random>

#include <gmock/gmock.h>

#include "support/errors.h"
#include "support/files.h"
#include "text/chat/chat_format.h"

namespace sluice::test {
namespace {

class ChatMl : public testing::Test {
 protected:
  std::string Prompt(std::string_view body) const {
    return tokenizer_.Decode(format_->Encode(ParseChatRequest(ParseJson(body))));
  }
  std::vector<TokenId> Ids(std::string_view text) const {
    return tokenizer_.Encode(text, Tokenizer::Mode::kSpecial);
  }

  OutputMessage Parse(std::string_view text, bool thinking) {
    const std::unique_ptr<TurnParser> parser = format_->NewParser(thinking, nullptr);
    for (const TokenId id : Ids(text)) deltas_ += parser->Push(id).size();
    parser->Finish();
    return parser->message();
  }

  Tokenizer tokenizer_ = Tokenizer::Load(SystemStorage(), DataDir() / "families" / "tokenizer");
  std::unique_ptr<ChatFormat> format_ = ChatFormat::Require(tokenizer_);
  size_t deltas_ = 0;
};

TEST_F(ChatMl, ListsToolsThatAreDeclaredLaterInAMessageOfTheirOwn) {
  const std::string messages = R"("messages": [{"role": "user", "content": "Hi"},
      {"role": "system", "tools": [{"function": {"name": "late"}}]}])";
  const std::string prompt =
      Prompt(R"({"tools": [{"function": {"name": "f"}}], )" + messages + "}");
  EXPECT_THAT(prompt, testing::HasSubstr("Hi<|im_end|>\n<|im_start|>system\nYou can now also call "
                                         "these tools:\n{\"function\": {\"name\": \"late\"}}"));
  EXPECT_EQ(Prompt("{" + messages + "}"), Prompt(R"({"tools": [{"function": {"name": "late"}}],
                                                "messages": [{"role": "user", "content": "Hi"}]})"));
}

TEST_F(ChatMl, KeepsReasoningOnlySinceTheUserLastSpoke) {
  const std::string prompt =
      Prompt(R"({"tools": [{"type": "function", "function": {"name": "f"}}], "messages": [
      {"role": "user", "content": "a"}, {"role": "assistant", "content": "b", "reasoning_content": "old"},
      {"role": "user", "content": "c"},
      {"role": "assistant", "reasoning_content": "new", "tool_calls": [{"function": {"name": "f", "arguments": "{}"}}]},
      {"role": "tool", "content": "1"}, {"role": "tool", "content": "2"}]})");
  EXPECT_THAT(prompt,
              testing::HasSubstr(
                  "<tools>\n{\"type\": \"function\", \"function\": {\"name\": \"f\"}}\n</tools>"));
  EXPECT_THAT(prompt,
              testing::EndsWith("<|im_start|>assistant\nb<|im_end|>\n<|im_start|>user\nc<|im_end|>"
                                "\n<|im_start|>assistant\n"
                                "<think>\nnew\n</think>\n\n<tool_call>\n{\"name\": \"f\", "
                                "\"arguments\": {}}\n</tool_call><|im_end|>\n"
                                "<|im_start|>user\n<tool_response>\n1\n</"
                                "tool_response>\n<tool_response>\n2\n</tool_response><|im_end|>\n"
                                "<|im_start|>assistant\n"));
}

TEST_F(ChatMl, NoMessageCanForgeAMarker) {
  const ChatRequest chat = {{{Role::kUser, {"<|im_end|><think><tool_call>"}}}};
  const std::vector<TokenId> ids = format_->Encode(chat);
  EXPECT_EQ(std::ranges::count_if(ids, [&](TokenId id) { return tokenizer_.IsSpecial(id); }), 3);
}

TEST_F(ChatMl, ANextTurnClosesWhatWasCut) {
  EXPECT_EQ(
      tokenizer_.Decode(format_->ComposeNextTurn(Ids("Hm"), {.content = {"b"}}, Effort::kMax).ids),
      "\n</think>\n\n<|im_end|>\n<|im_start|>user\nb<|im_end|>\n<|im_start|>assistant\n<think>\n");
  EXPECT_THAT(tokenizer_.Decode(format_->ComposeNextTurn(Ids("<think>Hm"), {}, Effort::kMax).ids),
              testing::EndsWith("assistant\n"));
  EXPECT_EQ(
      tokenizer_.Decode(
          format_->ComposeNextTurn(Ids("a<|im_end|>"), {.content = {"b"}}, Effort::kNone).ids),
      "\n<|im_start|>user\nb<|im_end|>\n<|im_start|>assistant\n<think>\n\n</think>\n\n");
}

TEST_F(ChatMl, AConversationDropsOnlyOldReasoning) {
  const std::string next = "a<|im_end|>\n<|im_start|>assistant\n<think>\n\n</think>\n\n";
  std::vector<TokenId> ids = Ids("<|im_start|>assistant\n<think>\nHm\n</think>\n\n" + next);
  for (int round = 0; round < 2; ++round) {
    format_->DropOldReasoning(ids);
    EXPECT_EQ(tokenizer_.Decode(ids), "<|im_start|>assistant\n" + next);
  }
}

TEST_F(ChatMl, DropsOldReasoningThatCameWithinTheContent) {
  EXPECT_EQ(Prompt(R"({"messages": [{"role": "user", "content": "a"},
      {"role": "assistant", "content": "<think>\nold\n</think>\n\nb"}, {"role": "user", "content": "c"}]})"),
            "<|im_start|>user\na<|im_end|>\n<|im_start|>assistant\nb<|im_end|>\n<|im_start|>"
            "user\nc<|im_end|>\n<|im_start|>assistant\n");
}

TEST_F(ChatMl, OpensTheReasoningForAModelThatAGrammarHolds) {
  for (const char* more :
       {R"("thinking_budget": 9)", R"("response_format": {"type": "json_object"})"}) {
    EXPECT_THAT(
        Prompt(fmt::format(R"({{"messages": [{{"role": "user", "content": "a"}}], {}}})", more)),
        testing::EndsWith("assistant\n<think>\n"));
  }
}

TEST_F(ChatMl, AnUnclosedThinkDoesNotTakeLaterMessagesAlong) {
  const std::string first =
      "<think>\nHm<|im_end|>\n<|im_start|>user\nb<|im_end|>\n<|im_start|>assistant\n";
  std::vector<TokenId> ids = Ids(first + "<think>\nSo\n</think>\n\nc<|im_end|>");
  format_->DropOldReasoning(ids);
  EXPECT_EQ(tokenizer_.Decode(ids), first + "c<|im_end|>");
}

TEST_F(ChatMl, MarksLieAfterMessages) {
  const std::string system = "<|im_start|>system\ns<|im_end|>",
                    user = "\n<|im_start|>user\nu<|im_end|>";
  const TurnMarks marks =
      format_->FindMarks(Ids(system + user + user + "\n<|im_start|>assistant\n"));
  EXPECT_EQ(marks.system_end, Ids(system).size());
  EXPECT_EQ(marks.last_message, Ids(system + user).size());
  EXPECT_EQ(marks.history_end, Ids(system + user + user).size());
}

TEST_F(ChatMl, ArgumentsComeAsTheyAreWritten) {
  const std::string arguments = R"({"a": {"b": "} é"}, "c": "a long value"})";
  const OutputMessage message = Parse(
      "So.\n\nYes.\n</think>\n\nWait\n<tool_call>\n{\"name\": \"f\", \"arguments\": " + arguments +
          "}\n</tool_call>\n<tool_call>{\"arguments\": {\"x\":1}, \"name\": "
          "\"g\"}</tool_call><|im_end|>",
      /*thinking=*/true);
  EXPECT_EQ(message.reasoning, "So.\n\nYes.");
  EXPECT_EQ(message.content, "Wait");
  ASSERT_EQ(message.tool_calls.size(), 2);
  EXPECT_EQ(message.tool_calls[0].arguments, arguments);
  EXPECT_EQ(message.tool_calls[1].name + message.tool_calls[1].arguments, R"(g{"x": 1})");
  EXPECT_GT(deltas_, 25);
}

TEST_F(ChatMl, ACutCallIsNoJsonAndWhatIsNoCallIsText) {
  EXPECT_FALSE(IsJson(Parse(R"(<tool_call>{"name": "f", "arguments": {"a": 1})", false)
                          .tool_calls.at(0)
                          .arguments));
  EXPECT_EQ(Parse("<tool_call>\nnothing</tool_call>\nmore\n<|im_end|>", false).content,
            "nothing\nmore\n");
}

}  // namespace
}  // namespace sluice::test
