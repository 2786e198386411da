// The grammars of tool calls, held against the parsers that read what they allow.

#include <random>

#include <gmock/gmock.h>

#include "support/errors.h"
#include "text/grammar/languages.h"
#include "text/grammar/parameter_types.h"
#include "text/grammar/turn_grammar.h"
#include "text/marker_formats.h"

namespace sluice::test {
namespace {

// One request's grammar in one format, in terms of that format's tokens.
class Turn {
 public:
  Turn(std::string_view format, std::string_view function, std::string_view more)
      : format_(format),
        request_(ParseChatRequest(ParseJson(fmt::format(
            R"({{"messages": [{{"role": "user", "content": ""}}], "reasoning_effort": "none",
                 "tools": [{{"function": {{"name": "f", {}}}}}], {}}})",
            function, more)))),
        grammar_(TurnGrammar(request_, format_->syntax())),
        matcher_(*grammar_) {}

  const std::vector<std::string>& unenforced() const { return grammar_->unenforced(); }

  bool Allows(std::string_view text) {
    return After(matcher_.start(), format_.Ids(text)) != Matcher::kDead;
  }

  // Returns the calls of a random turn, which is rich in text that could confuse a parser.
  std::vector<ToolCall> RandomCalls(std::mt19937& random) {
    constexpr std::string_view kPieces[] = {
        "</parameter>", "\n</parameter>\n", "</parameter", "<", "</", "\n", "\"", "null",
        "None",         "</function>",      "1",           "é", " ",  "]",  "}",  "</｜DSML｜",
        "<parameter=",  "</tool_call>"};
    std::vector<TokenId> ids;
    for (Matcher::State state = matcher_.start();
         ids.empty() || !format_->control().IsStop(ids.back());) {
      std::vector<TokenId> next = {static_cast<TokenId>(random() % 263)};
      if (const std::optional<Symbol> only = matcher_.Only(state); only && *only < kOpenSymbol) {
        next = {*only};
      } else if (random() % 4 != 0) {
        next = format_.Ids(kPieces[random() % std::size(kPieces)]);
      }
      if (const Matcher::State after = After(state, next); after != Matcher::kDead) {
        state = after;
        ids.insert(ids.end(), next.begin(), next.end());
      }
    }
    const ToolTypes tools = ToolTypesOf(request_);
    const OutputMessage message = format_.Parse(ids, /*thinking=*/false, &tools).message;
    EXPECT_EQ(message.content, "") << format_.tokenizer().Decode(ids);
    return message.tool_calls;
  }

 private:
  Matcher::State After(Matcher::State state, std::span<const TokenId> ids) {
    const ControlTokens& control = format_->control();
    for (const TokenId id : ids) {
      if (id >= 256 && id != control.open && id != control.separator && !control.IsStop(id))
        return Matcher::kDead;
      const Symbol marker = id == control.open        ? kOpenSymbol
                            : id == control.separator ? kSeparatorSymbol
                                                      : kEndSymbol;
      state = matcher_.Next(state, id < 256 ? static_cast<Symbol>(id) : marker);
    }
    return state;
  }

  NamedFormat format_;
  ChatRequest request_;
  std::shared_ptr<const Grammar> grammar_;
  Matcher matcher_;
};

constexpr std::string_view kOneCall = R"("tool_choice": "required", "parallel_tool_calls": false)";

TEST(CallGrammar, WhatItAllowsParsesToArgumentsThatFitTheSchema) {
  constexpr std::string_view kSchemas[] = {
      R"({"properties": {"a": {"type": "string"}, "b": {"minLength": 14},
          "c": {"maxLength": 20}}, "required": ["a", "b", "c"]})",
      R"({"properties": {"a": {"type": ["string", "null"]}, "b": {"items": {"type": "string"}},
          "c": {"enum": ["1", 2, "true", "null", "x\n"]}, "d": {"enum": ["</parameter>", "null"]},
          "e": {"type": ["string", "integer"], "minimum": 5}}, "required": ["a", "c", "d", "e"]})",
      R"({"anyOf": [{"$ref": "#/$defs/x"}, {"properties": {"a": {"const": "7"}}, "required": ["a"]}],
          "$defs": {"x": {"properties": {"a": {"const": 1}}, "required": ["a"]}}})",
      R"({"allOf": [{"properties": {"a": {"pattern": "^[</a-z>]{2,14}$"}}}], "minProperties": 2,
          "properties": {"b": {"type": "integer", "multipleOf": 7, "maximum": 99, "minimum": 0},
          "c": {"items": {"enum": [1, 2]}, "uniqueItems": true}}, "maxProperties": 2})",
      R"({"patternProperties": {"^n1?$": {"const": 1}, "^s$": {"const": "1"}}, "maxProperties": 1})",
      R"({"type": "object", "additionalProperties": {"enum": ["1", "2"]}})"};
  std::mt19937 random(1);
  for (const std::string_view schema : kSchemas) {
    const auto json = Under(std::string(schema));
    for (const char* format : {"qwen3.6", "qwen3-coder", "deepseek-v4", "granite-3.1"}) {
      Turn turn(format, fmt::format(R"("strict": true, "parameters": {})", schema), kOneCall);
      for (int round = 0; round < 8; ++round) {
        const std::vector<ToolCall> calls = turn.RandomCalls(random);
        ASSERT_EQ(calls.size(), 1);
        EXPECT_TRUE(Takes(*json, calls[0].arguments)) << format << ": " << calls[0].arguments;
      }
    }
  }
}

TEST(CallGrammar, AnXmlStringMayHoldAnyMarkupButItsOwnClosingTag) {
  Turn turn("qwen3.6",
            R"("parameters": {"properties": {"a": {"minLength": 1}}, "required": ["a"]})",
            R"("tool_choice": "required")");
  const auto call = [](std::string_view value) {
    return fmt::format(
        "<tool_call>\n<function=f>\n<parameter=a>\n{}\n</parameter>\n</function>\n</tool_call>",
        value);
  };
  for (const char* value : {"<p>é</p>\n", "<</</parameters> </par"})
    EXPECT_TRUE(turn.Allows(call(value) + '\n' + call("x") + "<|im_end|>")) << value;
  for (const char* value : {"", "a</parameter>", "<</p</parameter>b"})
    EXPECT_FALSE(turn.Allows(call(value))) << value;
}

TEST(CallGrammar, DsmlCallsFollowTheContentAsTheEncoderWritesThem) {
  const std::string start = "So\n\n<｜DSML｜tool_calls>\n",
                    end = "</｜DSML｜tool_calls><｜end▁of▁sentence｜>";
  const std::string call = "<｜DSML｜invoke name=\"f\">\n\n</｜DSML｜invoke>\n";
  Turn one("deepseek-v4", R"("strict": false)", R"("parallel_tool_calls": false)");
  EXPECT_TRUE(one.Allows(start + call + end));
  EXPECT_FALSE(one.Allows(start + call + call));
  EXPECT_TRUE(
      Turn("deepseek-v4", R"("strict": true)", R"("n": 1)").Allows(start + call + call + end));
  EXPECT_FALSE(Turn("deepseek-v4", R"("strict": true)", R"("tool_choice": "none")").Allows(start));
}

TEST(CallGrammar, SpellingOutGranitesMarkerDoesNotEscapeTheRules) {
  Turn strict("granite-3.1", R"("strict": true)", R"("n": 1)");
  EXPECT_TRUE(strict.Allows(R"(<tool_call>[{"name": "f", "arguments": {}}, {"name": "f")"));
  EXPECT_FALSE(strict.Allows(R"(<tool_call>[{"name": "g")"));
  EXPECT_TRUE(strict.Allows("<tool> and <tool_call><|end_of_text|>"));
  EXPECT_FALSE(
      Turn("granite-3.1", R"("strict": true)", R"("tool_choice": "none")").Allows("<tool_call>"));
}

TEST(CallGrammar, OnlyAStrictToolIsRefusedForWhatElementsCannotExpress) {
  const std::pair<const char*, const char*> cases[] = {
      {R"({"properties": {"a>b": {}}})", R"(the key "a>b")"},
      {R"({"enum": [{"a": 1}]})", "enum is supported for an argument"},
      {R"({"properties": {"a": {"pattern": "(x"}}})", "pattern"},
      {R"({"minProperties": 2})", "minProperties"},
      {R"({"properties": {"a": {"type": "text"}}})", "not a type"},
      {R"({"properties": {"a": false}, "required": ["a"]})", "no value fits"}};
  std::mt19937 random(1);
  for (const char* format : {"qwen3.6", "deepseek-v4"}) {
    for (const auto& each : cases) {
      const std::string parameters = fmt::format(R"("parameters": {})", each.first);
      EXPECT_THAT([&] { Turn(format, parameters + R"(, "strict": true)", kOneCall); },
                  FailsWith(ErrorKind::kInput, each.second));
      Turn lenient(format, parameters, kOneCall);
      EXPECT_THAT(lenient.unenforced(), testing::ElementsAre(testing::StartsWith("tools.f")));
      EXPECT_TRUE(IsJson(lenient.RandomCalls(random).at(0).arguments));
    }
  }
}

TEST(CallGrammar, AStringStaysBareWhenItsSchemaIsGivenUp) {
  // The first schema leaves its outline, and the second, whose key cannot be written, nothing.
  for (const char* other : {R"("b": {"uniqueItems": true, "minItems": 3, "items": {"const": 1}})",
                            R"("b": {}, "c>": {})"}) {
    Turn turn("qwen3-coder",
              fmt::format(R"("parameters": {{"properties": {{"a": {{"type": "string"}}, {}}},
                                             "required": ["a", "b"]}})",
                          other),
              kOneCall);
    EXPECT_THAT(turn.unenforced(), testing::ElementsAre("tools.f"));
    EXPECT_TRUE(
        turn.Allows("<tool_call>\n<function=f>\n<parameter=a>\nword\n</parameter>\n"
                    "<parameter=b>\n[1]\n</parameter>\n</function>"));
  }
}

TEST(CallGrammar, OtherToolsCannotSpendTheBudgetOfAStrictSchema) {
  // Counting the distinct values of these items takes all the steps that a request has.
  const std::string costly = R"({"properties": {"a": {"uniqueItems": true, "minItems": 30000,
                                                      "items": {"pattern": "^a*$"}}}})";
  const ChatRequest request = ParseChatRequest(ParseJson(
      R"({"messages": [{"role": "user", "content": ""}], "tools": [
          {"function": {"name": "a", "parameters": )" +
      costly + R"(}},
          {"function": {"name": "b", "strict": true, "parameters": {"required": ["x"]}}}],
          "response_format": {"type": "json_schema",
                              "json_schema": {"strict": true, "schema": {"type": "null"}}}})"));
  EXPECT_THAT(TurnGrammar(request)->unenforced(), testing::ElementsAre("tools.a"));
}

}  // namespace
}  // namespace sluice::test
