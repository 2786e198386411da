#include <algorithm>
#include <array>
#include <cmath>
#include <random>
#include <set>

#include "support/errors.h"
#include "text/chat/kimi_k3/markup.h"
#include "text/grammar/languages.h"
#include "text/grammar/token_filter.h"
#include "text/grammar/turn_grammar.h"
#include "text/vocabulary.h"

namespace sluice::test {
namespace {

TEST(Schema, OffersWhatValidatesAndNothingElse) {
  ExpectLanguage("{}", {"null", "-1.5e3", R"([1, {"a": "\né😀"}])"},
                 {"", "01", "[1,]", "\"\n\"", "\"\xC3\"", R"("\ud800")"});
  ExpectLanguage(R"({"minLength": 2, "maxLength": 3})", {R"("é\n")", R"("abc")"},
                 {R"("é")", R"("abcd")"});
  ExpectLanguage(
      R"({"properties": {"a": {"type": "null"}, "b": {"enum": [1, "x"]}}, "required": ["b"]})",
      {R"({"b": 1})", R"({"a": null, "b": "x"})"},
      {"{}", R"({"a": null})", R"({"b": 2})", R"({, "b": 1})"});
  ExpectLanguage(R"({"properties": {"a": {"const": 1}}, "additionalProperties": {"const": 2}})",
                 {"{}", R"({"a": 1, "ab": 2, "": 2})"}, {R"({"a": 2})", R"({"\u0061": 2})"});
  ExpectLanguage(
      R"({"prefixItems": [{"const": 1}], "items": {"const": 2}, "minItems": 1, "maxItems": 3})",
      {"[1]", "[1, 2, 2]"}, {"[]", "[2]", "[1, 2, 2, 2]"});
  ExpectLanguage(R"({"type": "array", "items": {"$ref": "#"}})", {"[[], [[]]]"}, {"[1]", "[[]"});
  ExpectLanguage(R"({"format": "date"})", {R"("2026-12-31")", R"("2026-02-28")"},
                 {R"("2026-02-30")", R"("2026-13-01")"});
}

TEST(Schema, NumbersKeepTheirBounds) {
  const double bounds[] = {-120, -9.5, -1, -0.25, 0, 0.75, 7, 10, 99.5};
  for (const double least : bounds) {
    for (const double most : bounds) {
      if (most <= least) continue;
      const auto grammar =
          Under(fmt::format(R"({{"minimum": {}, "exclusiveMaximum": {}}})", least, most));
      for (int quarters = -500; quarters < 500; quarters += std::abs(quarters) < 50 ? 1 : 2) {
        const double number = quarters / 4.0;
        ASSERT_EQ(Takes(*grammar, fmt::format("{}", number)), number >= least && number < most)
            << number << " in " << least << " to " << most;
      }
    }
  }
}

TEST(Schema, WhatIsOutsideTheSubsetIsRefusedByName) {
  const std::pair<const char*, const char*> cases[] = {
      {R"({"properties": {"a": {"pattern": "(x)\\1"}}})", R"(properties.a: the keyword "pattern")"},
      {R"({"multipleOf": 0})", "multipleOf"},
      {R"({"contains": {"const": 1}})", "contains"},
      {R"({"format": "regex"})", "regex"},
      {R"({"type": "integer", "not": {"multipleOf": 2}})", R"(the keyword "not")"},
      {R"({"oneOf": [{"items": {"type": "null"}}, {"uniqueItems": true}]})", "oneOf"},
      {R"({"pattern": "a.{30}$"})", "it needs over"},
      {R"({"pattern": "((a{999}){999}){999}"})", "over 100000 parts"},
      {R"({"enum": [1], "minimum": 2})", "no value fits"},
      {R"({"type": "array", "items": {"type": "boolean"}, "uniqueItems": true, "minItems": 3})",
       "no value fits"},
      {R"({"$ref": "other.json"})", "$ref"},
      {R"({"anyOf": [{"$ref": "#"}]})", "leads back"},
      {R"({"type": "text"})", "not a type"},
      {R"({"type": "integer", "minimum": 0.1, "maximum": 0.9})", "no value fits"},
      {R"({"properties": {"a": {"$ref": "#"}}, "required": ["a"]})", "no value fits"}};
  for (const auto& each : cases)
    EXPECT_THAT([&] { Under(each.first); }, FailsWith(ErrorKind::kInput, each.second));
}

std::string EnumOf(const std::set<std::string>& names) {
  std::string list;
  for (const std::string& name : names) list += (list.empty() ? "" : ", ") + QuoteJson(name);
  return R"({"enum": [)" + list + "]}";
}

TEST(Schema, AnEnumTakesExactlyItsValuesHoweverTheyOverlap) {
  std::mt19937 random(1);
  const auto word = [&] {
    std::string text;
    for (size_t i = random() % 7; i > 0; --i) text += std::array{"a", "b", "é"}[random() % 3];
    return text;
  };
  std::set<std::string> names;
  Texts tried;
  for (size_t i = 0; i < 400; ++i) names.insert(word());
  for (size_t i = 0; i < 400; ++i) tried.push_back(word());
  // Each of these begins with the one before, more often than the tree may branch.
  for (size_t i = 0; i < 200; ++i) {
    tried.emplace_back(i, 'c');
    if (i % 2 == 0) names.emplace(i, 'c');
  }
  const auto grammar = Under(EnumOf(names));
  for (const std::string& text : tried)
    EXPECT_EQ(Takes(*grammar, QuoteJson(text)), names.contains(text)) << text;
  ExpectLanguage(R"({"enum": [1, 12, 12, 123, 2]})", {"1", "12", "123", "2"},
                 {"", "13", "23", "1234"});
}

TEST(Schema, AnEnumOfSimilarNamesIsSmallerThanItsText) {
  std::set<std::string> names;
  for (int i = 0; i < 5000; ++i) names.insert("town no. " + std::to_string(i));
  EXPECT_LT(Under(EnumOf(names))->bytes(), EnumOf(names).size());
}

TEST(Schema, ARefusalOfMemoryEndsTheCompilingAlsoOfAToolThatIsNotStrict) {
  const ChatRequest request = ParseChatRequest(ParseJson(
      R"({"messages": [{"role": "user", "content": "Hi"}], "tool_choice": "required", "tools": [
        {"function": {"name": "a", "parameters": {"properties": {"n": {"const": ")" +
      std::string(20000, 'x') + R"("}}}}}]})"));
  using enum ChatFormat::Syntax;
  for (const auto syntax : {kTags, kRoles, kXmlCalls, kCallList, kDsml}) {
    size_t reserved = 0;
    const auto grammar =
        TurnGrammar(request, syntax, [&](size_t bytes) { reserved = std::max(reserved, bytes); });
    EXPECT_GT(reserved, grammar->bytes());
    const ReserveMemory refuse = [&](size_t bytes) {
      if (bytes > reserved / 2) Fail(ErrorKind::kMemory, "no room");
    };
    EXPECT_THAT([&] { TurnGrammar(request, syntax, refuse); },
                FailsWith(ErrorKind::kMemory, "no room"));
  }
}

TEST(Matcher, KeepsItsCountsWhileItFreesStates) {
  const auto grammar =
      Under(R"({"items": {"minLength": 3000, "maxLength": 3000}, "minItems": 2, "maxItems": 2})");
  const std::string item = QuoteJson(std::string(3000, 'x'));
  Matcher matcher(*grammar);
  Matcher::State state = matcher.start();
  for (const char byte : fmt::format("[{0}, {0}]", item)) {
    if (byte == '"') {
      ASSERT_EQ(matcher.Next(state, 'x'), Matcher::kDead);
    }
    state = matcher.Next(state, static_cast<uint8_t>(byte));
    matcher.Trim({&state, 1});
    ASSERT_LT(state, 1000);
    ASSERT_LT(matcher.max_bytes(), Matcher::kCacheBytes + 10'000);
  }
  EXPECT_NE(matcher.Next(state, kEndSymbol), Matcher::kDead);
}

TEST(TokenFilter, ATokenThatSpansItemsCannotRepeatOne) {
  const Tokenizer tokenizer = MakeTokenizer({"12", "123", "11", "\",", "\"]"});
  const SortedTokens sorted(tokenizer, MarkupControlTokens(tokenizer));
  std::mt19937 random(1);
  for (const char* items : {R"({"pattern": "^[123]{1,3}$"})", R"({"enum": [1, 11, 12, 123]})"}) {
    const auto grammar =
        Under(fmt::format(R"({{"items": {}, "uniqueItems": true, "minItems": 4}})", items));
    for (int round = 0; round < 5; ++round) {
      TokenFilter filter(sorted, grammar);
      Matcher exact(*grammar);
      for (Matcher::State state = exact.start(); exact.Next(state, kEndSymbol) == Matcher::kDead;) {
        std::vector<float> logits(tokenizer.size());
        filter.Restrict(logits);
        std::vector<TokenId> allowed;
        for (const SortedTokens::Entry& entry : sorted.entries()) {
          const bool fits = exact.Next(state, tokenizer.Bytes(entry.id)) != Matcher::kDead;
          if (!std::isinf(logits[entry.id])) allowed.push_back(entry.id);
          ASSERT_TRUE(fits != std::isinf(logits[entry.id]) || (fits && !filter.forced().empty()));
        }
        ASSERT_FALSE(allowed.empty());
        const TokenId id = allowed[random() % allowed.size()];
        filter.Push(id);
        state = exact.Next(state, tokenizer.Bytes(id));
      }
    }
  }
}

class TurnTest : public testing::Test {
 protected:
  TokenFilter Filter(const std::string& fields) {
    const ChatRequest request = ParseChatRequest(ParseJson(
        R"({"messages": [{"role": "user", "content": "Hi"}], "tools": [
          {"function": {"name": "a", "parameters": {"properties": {"n": {"type": "integer"}}, "required": ["n"]}}},
          {"function": {"name": "b"}}], )" +
        fields + "}"));
    return {sorted_, TurnGrammar(request), request.thinking_budget};
  }

  // Follows what is forced, and otherwise `choices`. Returns all of it, up to one that may not
  // come.
  std::string Say(TokenFilter filter, std::string_view choices) {
    std::string said;
    const std::vector<TokenId> ids = tokenizer_.Encode(choices, Tokenizer::Mode::kSpecial);
    for (size_t i = 0; i < ids.size() || !filter.forced().empty();) {
      const TokenId id = filter.forced().empty() ? ids[i++] : filter.forced().front();
      std::vector<float> logits(tokenizer_.size());
      filter.Restrict(logits);
      if (std::isinf(logits[id])) break;
      filter.Push(id);
      said += tokenizer_.Bytes(id);
    }
    return said;
  }

  Tokenizer tokenizer_ = MakeTokenizer({"12"});
  SortedTokens sorted_{tokenizer_, MarkupControlTokens(tokenizer_)};
};

TEST_F(TurnTest, ANamedCallIsForcedButForItsValues) {
  EXPECT_EQ(
      Say(Filter(R"("reasoning_effort": "none", "tool_choice": {"function": {"name": "a"}})"),
          R"("1"12<|close|>)"),
      R"(<|close|>response<|sep|><|open|>tools<|sep|><|open|>call tool="a" index="1"<|sep|>)"
      R"(<|open|>argument key="n" type="number"<|sep|>12<|close|>argument<|sep|><|close|>call<|sep|>)"
      "<|close|>tools<|sep|><|close|>message<|sep|><|end_of_msg|>");
}

TEST_F(TurnTest, ReasoningIsFreeUntilItsBudgetIsSpent) {
  EXPECT_EQ(Say(Filter(R"("thinking_token_budget": 3)"), "x12yz"),
            "x12y<|close|>think<|sep|><|open|>response<|sep|>z");
}

TEST_F(TurnTest, WithToolChoiceNoneTheTurnEndsAfterTheResponse) {
  EXPECT_EQ(Say(Filter(R"("reasoning_effort": "none", "tool_choice": "none")"), "x<|close|>"),
            "x<|close|>response<|sep|><|close|>message<|sep|><|end_of_msg|>");
}

TEST(TokenFilter, ADeadEndFailsTheAnswerAndOnlyTheEndTokenLiftsTheGrammar) {
  const Tokenizer tokenizer = MakeTokenizer({});
  const SortedTokens sorted(tokenizer, MarkupControlTokens(tokenizer));
  const auto allowed_after = [&](const std::string& schema, const std::string& text) {
    TokenFilter filter(sorted, Under(schema));
    for (const TokenId id : tokenizer.Encode(text, Tokenizer::Mode::kSpecial)) filter.Push(id);
    std::vector<float> logits(tokenizer.size());
    filter.Restrict(logits);
    return std::ranges::count(logits, 0.0F);
  };
  EXPECT_EQ(allowed_after(R"({"const": 1})", "1<|end_of_msg|>x"), tokenizer.size());
  // There is one such object, but its 720 spellings hide that from the compiler.
  const std::string schema = R"({"uniqueItems": true, "minItems": 2, "items": {"minProperties": 6,
      "propertyNames": {"pattern": "^[a-f]$"}, "additionalProperties": {"const": 1}}})";
  const std::string item = R"({"a": 1, "b": 1, "c": 1, "d": 1, "e": 1, "f": 1})";
  EXPECT_THAT([&] { allowed_after(schema, fmt::format("[{0}, {0}", item)); },
              FailsWith(ErrorKind::kInput, "no token can continue"));
}

}  // namespace
}  // namespace sluice::test
