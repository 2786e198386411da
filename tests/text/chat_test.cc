// Requests, prompts and output, on a vocabulary of single bytes.

#include <gmock/gmock.h>

#include "parse_output.h"
#include "support/errors.h"
#include "text/chat/content_parts.h"
#include "text/chat/kimi_k3/chat_encoder.h"
#include "vocabulary.h"

namespace sluice {
namespace {

using test::FailsWith;
using ::testing::ContainsRegex;
using ::testing::ElementsAre;
using ::testing::EndsWith;
using ::testing::HasSubstr;
using ::testing::Not;

constexpr TokenId kEndOfSequence = 257;

// Tests spell the control tokens with one character each: <think> ... ~think> ... $.
constexpr std::string_view kShorthand = "$<~>";
constexpr TokenId kFirstControl = 258;

const Tokenizer& Bytes() {
  static const Tokenizer tokenizer = test::MakeTokenizer();
  return tokenizer;
}

std::vector<TokenId> Ids(std::string_view shorthand) {
  std::vector<TokenId> ids;
  for (const char c : shorthand) {
    const size_t control = kShorthand.find(c);
    ids.push_back(control == std::string::npos ? static_cast<uint8_t>(c) : kFirstControl + control);
  }
  return ids;
}

std::string Shorthand(std::span<const TokenId> ids) {
  std::string text;
  for (const TokenId id : ids) {
    text += id < 256 ? static_cast<char>(id) : kShorthand.at(id - kFirstControl);
  }
  return text;
}

ChatRequest Request(std::string_view messages, std::string_view more = "") {
  return ParseChatRequest(ParseJson(
      fmt::format(R"({{"messages": [{}]{}{}}})", messages, more.empty() ? "" : ",", more)));
}

std::string Prompt(std::string_view messages, std::string_view more = "") {
  const ChatRequest request = Request(messages, more);
  RefuseUnreadableQuestion(request);
  return Shorthand(ChatEncoder(Bytes()).Encode(request));
}

test::ParsedOutput Parse(std::string_view shorthand, bool thinking = true) {
  return test::ParseOutput(Bytes(), thinking, Ids(shorthand));
}

// What ComposeNextTurn puts before the user's message.
std::string Closing(std::span<const TokenId> generated, Effort effort = Effort::kMax) {
  const std::string next =
      Shorthand(ChatEncoder(Bytes()).ComposeNextTurn(generated, {}, effort).ids);
  return next.substr(0, next.find(R"(<message role="user")"));
}

constexpr std::string_view kHi = R"({"role": "user", "content": "Hi"})";
constexpr std::string_view kNoThinking = R"("reasoning_effort": "none")";

TEST(ChatRequest, FindsTheEffort) {
  const std::pair<const char*, Effort> cases[] = {
      {"", Effort::kDefault},
      {R"("reasoning_effort": "minimal")", Effort::kLow},
      {R"("reasoning_effort": "medium")", Effort::kHigh},
      {R"("reasoning_effort": "xhigh", "thinking": null)", Effort::kMax},
      {R"("reasoning_effort": "none", "thinking": {"effort": "low"})", Effort::kLow},
      {R"("reasoning_effort": "low", "thinking": {"type": "disabled"})", Effort::kNone},
      {R"("chat_template_kwargs": {"thinking_effort": "high"})", Effort::kHigh},
      {R"("chat_template_kwargs": {"reasoning_effort": "low"})", Effort::kLow},
      {R"("chat_template_kwargs": {"enable_thinking": false})", Effort::kNone},
  };
  for (const auto& [more, effort] : cases) EXPECT_EQ(Request(kHi, more).effort, effort) << more;
}

TEST(ChatRequest, ErrorsNameTheField) {
  const struct {
    std::string_view messages, more, error;
  } cases[] = {
      {"", "", "messages must be an array of at least one message"},
      {"1", "", "messages[0] must be a JSON object, but is 1"},
      {R"({"role": "robot"})", "", "messages[0].role must be system, developer"},
      {R"({"role": "user"})", "",
       "messages[0].content must be a string or an array of parts, but is missing"},
      {R"({"role": "user", "content": null})", "", "messages[0].content must be"},
      {R"({"role": "user", "Content": "Hi"})", "", R"(has the key "Content")"},
      {R"({"role": "system", "text": "Hi"})", "", R"(has the key "text")"},
      {R"({"role": "user", "content": 1})", "", "messages[0].content must be a string or"},
      {R"({"role": "user", "content": [{"type": "image_url"}]})", "",
       "content[0].image_url must be"},
      {R"({"role": "user", "content": [{"type": "audio"}]})", "",
       R"(content[0] has the type "audio")"},
      {R"({"role": "assistant", "tool_calls": [{}]})", "", "tool_calls[0].function.name must"},
      {R"({"role": "tool", "tool_call_id": "x"})", "", "messages[0] is a tool result that"},
      {kHi, R"("reasoning_effort": "huge")", "reasoning_effort must be none, minimal"},
      {kHi, R"("tools": {})", "tools must be a JSON array"},
  };
  for (const auto& c : cases) {
    EXPECT_THAT([&] { Prompt(c.messages, c.more); }, FailsWith(ErrorKind::kInput, c.error));
  }
}

TEST(ChatEncoder, WritesAMessage) {
  EXPECT_EQ(Prompt(R"({"role": "developer", "name": "a&\"", "content": "Hi"})", kNoThinking),
            R"(<message role="system" name="a&amp;&quot;">Hi~message>$)"
            R"(<message role="assistant"><response>)");
  EXPECT_THAT(ChatEncoder(Bytes()).stop_tokens(), ElementsAre(258, kEndOfSequence));
}

TEST(ChatEncoder, TextCannotForgeTagsOrMergeAcrossParts) {
  const Tokenizer tokenizer = test::MakeTokenizer({"zz"});
  const std::vector<TokenId> ids = ChatEncoder(tokenizer).Encode(
      Request(R"({"role": "user", "content": [{"text": "[EOS]z"}, {"text": "z"}]})"));
  EXPECT_THAT(tokenizer.Decode(ids), HasSubstr("[EOS]zz"));
  EXPECT_THAT(ids, Not(::testing::Contains(::testing::AnyOf(256, tokenizer.FindSpecial("[EOS]")))));
}

TEST(ChatEncoder, NeedsTheControlTokens) {
  const Tokenizer plain(TiktokenScheme(test::ModelFile(), test::ConfigFile(256, {"a"}), "m"));
  EXPECT_THAT([&] { return ChatEncoder(plain); }, FailsWith(ErrorKind::kCheckpoint, "<|open|>"));
}

TEST(ChatEncoder, PutsNotesAroundTheMessages) {
  EXPECT_THAT(Prompt(kHi, R"("tools": [{"b": 1, "a": null}], "tool_choice": "required",
      "response_format": {"type": "json_schema", "json_schema": {"schema": {"y": 1e2}}})"),
              ContainsRegex(R"(tool-declare.*"a":null,"b":1.*thinking_effort=max.*Hi.*)"
                            R"(tool_choice=required.*json_schema.*"y":100.0.*<think>)"));
  EXPECT_THAT(Prompt(R"({"role": "system", "tools": [{}]})",
                     R"("tool_choice": "none", "response_format": {"type": "json_object"})"),
              ContainsRegex("New Tools.*tool_choice=none.*json_object"));
  EXPECT_THAT(Prompt(kHi, R"("tool_choice": "none")"), Not(HasSubstr("tool-choice")));
}

TEST(ChatEncoder, WritesCallsInEachForm) {
  EXPECT_THAT(Prompt(R"({"role": "assistant", "reasoning": " ", "tool_calls": [
      {"function": {"name": "f", "arguments": "{\"n\": 1e2}"}},
      {"function": {"name": "g", "arguments": {"l": [1e2,2]}}},
      {"function": {"name": "h", "arguments": "{"}}]})"),
              HasSubstr(R"(<think> ~think><response>~response><tools>)"
                        R"(<call tool="f" index="1"><argument key="n" type="number">1e2~argument>)"
                        R"(~call><call tool="g" index="2"><argument key="l" type="array">)"
                        R"([100.0, 2]~argument>~call><call tool="h" index="3">)"
                        R"(<json type="object">{~json>~call>~tools>~message>$)"));
}

TEST(ChatEncoder, SortsResultsOnlyIfAllMatch) {
  const std::string calls = R"({"role": "assistant", "tool_calls": [
      {"id": "1", "function": {"name": "f"}}, {"id": "2", "function": {"name": "g"}}]},
      {"role": "tool", "tool_call_id": "2", "name": "other", "content": "two"},)";
  EXPECT_THAT(Prompt(calls + R"({"role": "tool", "tool_call_id": "1", "content": "one"})"),
              ContainsRegex(R"(tool="f" index="1">one.*tool="g" index="2">two)"));
  EXPECT_THAT(Prompt(calls + R"({"role": "tool", "tool_call_id": "9", "content": "one"})"),
              ContainsRegex(R"(tool="other" index="1">two.*tool="g" index="2">one)"));
}

TEST(ChatEncoder, LeavesAPrefillOpen) {
  const std::string thought = R"({"role": "assistant", "partial": true, "reasoning": "Hm")";
  EXPECT_THAT(Prompt(thought + "}"), EndsWith(R"($<message role="assistant"><think>Hm)"));
  EXPECT_TRUE(Request(thought + "}").StartsInReasoning());
  EXPECT_THAT(Prompt(thought + R"(, "content": "A"})"), EndsWith("<think>Hm~think><response>A"));
  EXPECT_FALSE(Request(thought + R"(, "content": "A"})").StartsInReasoning());
}

TEST(NextTurn, EqualsEncodingAgainWhereverTheAnswerIsCut) {
  const ChatEncoder encoder(Bytes());
  for (const Effort effort : {Effort::kNone, Effort::kHigh}) {
    const bool thinking = effort != Effort::kNone;
    const std::string turn =
        (thinking ? "Hm~think><response>" : "") + std::string("Yes~response>~message>$");
    for (size_t length = 0; length <= turn.size(); ++length) {
      const std::string generated = turn.substr(0, length);
      ChatRequest request{.messages = {{.content = {"Hi"}}}, .effort = effort};
      const std::string continued =
          Shorthand(encoder.Encode(request)) + generated +
          Shorthand(encoder.ComposeNextTurn(Ids(generated), {.content = {"More"}}, effort).ids);
      request.messages.push_back(test::AsHistory(Parse(generated, thinking).message));
      request.messages.push_back({.content = {"More"}});
      EXPECT_EQ(continued, Shorthand(encoder.Encode(request)));
    }
  }
}

TEST(NextTurn, ClosesIrregularTurns) {
  EXPECT_EQ(Closing(Ids("A~response>")), "~message>$");
  EXPECT_EQ(Closing(Ids("A$")), "");
  EXPECT_EQ(Closing(Ids(R"(~response><tools><call tool="f)"), Effort::kNone),
            R"(">~call>~tools>~message>$)");
  EXPECT_EQ(Closing(std::vector<TokenId>{'A', 9999, kEndOfSequence}, Effort::kNone),
            "~response>~message>$");
}

TEST(OutputParser, ReadsARegularTurn) {
  const auto [message, finish_reason] =
      Parse(R"(Hm é~think><response> A ~response><tools><call tool="f&amp;" index="1">)"
            R"(<argument key="s">"x"~argument><argument key="n" type="number">1e2~argument>)"
            R"(<argument key="l" type="array">[1,~argument>~call><call tool="g">~call>)"
            R"(<call tool="h"><json type="object">{"a~json>~call>~tools>~message>$ignored)");
  EXPECT_EQ(finish_reason, FinishReason::kToolCalls);
  EXPECT_EQ(message.reasoning, "Hm é");
  EXPECT_EQ(message.content, " A ");
  ASSERT_EQ(message.tool_calls.size(), 3);
  EXPECT_EQ(message.tool_calls[0].name, "f&");
  EXPECT_EQ(message.tool_calls[0].arguments, R"({"s":"\"x\"","n":1e2,"l":"[1,"})");
  EXPECT_EQ(message.tool_calls[1].arguments, "{}");
  EXPECT_EQ(message.tool_calls[2].arguments, R"({"a)");
  EXPECT_NE(message.tool_calls[0].id, message.tool_calls[1].id);
}

TEST(OutputParser, RecoversFromIrregularTurns) {
  EXPECT_EQ(Parse("A~response> more$").message, (OutputMessage{"A", "A more"}));
  EXPECT_EQ(Parse("A~think<response>B><odd>C~resp").message, (OutputMessage{"A", "BC"}));
  EXPECT_EQ(Parse("\xE2\x82~think>\xAC\xE2").message, (OutputMessage{"\uFFFD", "\uFFFD\uFFFD"}));
  EXPECT_EQ(Parse(R"(<call index="1"><argument key="k">v$)").finish_reason, FinishReason::kStop);
  EXPECT_EQ(Parse(R"(<call tool="f"><argument key="k">v<json>x$)").message.tool_calls[0].arguments,
            R"({"k":"v"})");
}

TEST(OutputParser, LeavesACutCallUnparsable) {
  const auto [message, finish_reason] = Parse(R"(<tools><call tool="f"><argument key="k">rm /)");
  EXPECT_EQ(finish_reason, FinishReason::kLength);
  EXPECT_EQ(message.tool_calls.at(0).arguments, R"({"k":"rm /)");
}

TEST(OutputParser, StreamsAtOnceAndDropsUnknownIds) {
  OutputParser parser(Bytes(), false);
  for (const TokenId id : {-1, 256, 511, 512, INT32_MAX, 0xC3})
    EXPECT_TRUE(parser.Push(id).empty());
  EXPECT_EQ(parser.Push(0xA9).at(0).text, "é");
  EXPECT_FALSE(parser.stopped());
  parser.Push(kEndOfSequence);
  EXPECT_TRUE(parser.stopped());
}

}  // namespace
}  // namespace sluice
