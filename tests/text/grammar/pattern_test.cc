// The pattern compiler, held against the ECMAScript engine of the standard library.

#include "text/grammar/regex/pattern.h"

#include <array>
#include <random>
#include <regex>

#include "support/errors.h"

namespace sluice::test {
namespace {

bool PatternMatches(std::string_view pattern, std::string_view text,
                    Reading reading = Reading::kNarrow) {
  Budget budget;
  return CompilePattern(pattern, reading, budget).Matches(text);
}

// Libraries differ on anchors within lookaheads and on repeating what may be empty, so neither is
// drawn.
std::string RandomPattern(std::mt19937& random, int depth) {
  const std::array atoms = {"a", "b", "-", ".", "[ab]", "[^a]", "\\w", "\\W"};
  const std::array counts = {"*", "+", "?", "{2}", "{0,2}", "{2,}", "+?"};
  const size_t kind = depth == 0 ? 0 : random() % 6;
  if (kind == 0) return atoms[random() % atoms.size()];
  const std::string first = RandomPattern(random, depth - 1);
  const std::string second = RandomPattern(random, depth - 1);
  if (kind == 1) return fmt::format("(?:{}|{})", first, second);
  if (kind == 2) return fmt::format("(?{}{}){}", "=!"[random() % 2], first, second);
  if (kind == 3) return fmt::format("({}[ab]){}", first, counts[random() % counts.size()]);
  return first + second;
}

TEST(Pattern, MatchesWhatAnotherEngineMatches) {
  std::vector<std::string> texts = {""};
  for (size_t i = 0; texts[i].size() < 4; ++i) {
    for (const char c : {'a', 'b', '-'}) texts.push_back(texts[i] + c);
  }
  std::mt19937 random(1);
  for (int round = 0; round < 120; ++round) {
    const std::string pattern =
        (round % 2 == 0 ? "^" : "") + RandomPattern(random, 3) + (round % 3 != 0 ? "$" : "");
    Budget budget;
    const Automaton automaton = CompilePattern(pattern, Reading::kNarrow, budget);
    const std::regex other(pattern);
    for (const std::string& text : texts)
      ASSERT_EQ(automaton.Matches(text), std::regex_search(text, other)) << pattern << " " << text;
  }
}

TEST(Pattern, KnowsLookbehindsBoundariesAndUnicode) {
  const std::array<const char*, 3> cases[] = {{R"(^[a.]+(?<!\.)$)", "a.a", "a."},
                                              {R"(\bcat\b)", "a cat.", "cats"},
                                              {R"(^(?!^[-+.]*$)[+-]?\d*\.?\d*$)", "-.5", "-."},
                                              {R"(^\p{Lu}\P{L}$)", "É1", "é1"},
                                              {R"(^\uD83D\uDE00\u{e9}\x41$)", "😀éA", "😀eA"},
                                              {R"(^\uD83D[\uDE00-\uDE4F]$)", "😀", ""},
                                              {R"(^[\uD83C-\uD83E][\uDE00]$)", "😀", "😁"},
                                              {R"(^(x[\uD800-\uDBFF]y|z)$)", "z", "y"},
                                              {R"(^[\w-.]{x}$)", "-{x}", ",{x}"}};
  for (const auto& each : cases) {
    EXPECT_TRUE(PatternMatches(each[0], each[1])) << each[0];
    EXPECT_FALSE(PatternMatches(each[0], each[2])) << each[0];
  }
}

TEST(Pattern, WhereDialectsDisagreeOnlyTheWideReadingMatches) {
  const std::pair<const char*, const char*> cases[] = {{R"(\d)", "٣"}, {R"(\D)", "٣"},
                                                       {R"(\W)", "é"}, {".", "\r"},
                                                       {"a$", "a\n"},  {R"(^(?!\w))", "é"}};
  for (const auto& each : cases) {
    EXPECT_FALSE(PatternMatches(each.first, each.second)) << each.first;
    EXPECT_TRUE(PatternMatches(each.first, each.second, Reading::kWide)) << each.first;
  }
  EXPECT_TRUE(PatternMatches(R"(^[\w\W][\s\S]\D$)", "ééé"));
}

TEST(Pattern, AFaultIsNamed) {
  const std::pair<std::string, const char*> cases[] = {{"(a", "without a )"},
                                                       {"a)", "without a ("},
                                                       {"[a", "ends within"},
                                                       {"*", "nothing to repeat"},
                                                       {"a{2,1}", "valid count"},
                                                       {"[b-a]", "out of order"},
                                                       {"(?i)a", "flags"},
                                                       {"[_[:alpha:]]", "[:alpha:]"},
                                                       {"\\q", "\\q"},
                                                       {std::string(200, '('), "nest over"}};
  for (const auto& each : cases)
    EXPECT_THAT([&] { PatternMatches(each.first, ""); }, FailsWith(ErrorKind::kInput, each.second));
}

TEST(Pattern, ALoneSurrogateMatchesNothing) {
  Budget budget;
  EXPECT_TRUE(CompilePattern(R"(^x[\uD800-\uDBFF]y$)", Reading::kNarrow, budget).empty());
}

}  // namespace
}  // namespace sluice::test
