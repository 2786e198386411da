#include "text/grammar/regex/regex_parser.h"

#include <algorithm>
#include <optional>

#include "base/numbers.h"
#include "base/utf8.h"

namespace sluice {
namespace {

constexpr size_t kMaxGroupDepth = 100;

Regex CharsOf(const CharSet& ecma, const CharSet& python) {
  return {.kind = Regex::Kind::kChars, .ecma = ecma, .python = python};
}

Regex CharOf(char32_t code) { return CharsOf({{code, code}}, {{code, code}}); }

Regex Inverted(const Regex& chars) { return CharsOf(~chars.ecma, ~chars.python); }

bool IsAsciiLetterOrDigit(char32_t c) {
  return (c >= '0' && c <= '9') || ((c | 0x20) >= 'a' && (c | 0x20) <= 'z');
}

// Returns the class \d, \w or \s.
Regex NamedClass(char32_t letter) {
  if (letter == 'd') return CharsOf({{'0', '9'}}, *CharSet::OfCategory("Nd"));
  if (letter == 'w') {
    // Python counts some of the characters beyond ASCII. To count all of them errs on the safe
    // side, because only what both dialects agree on is relied upon.
    const CharSet word = {{'0', '9'}, {'A', 'Z'}, {'_', '_'}, {'a', 'z'}};
    return CharsOf(word, word | CharSet{{0x80, kMaxCodePoint}});
  }
  const CharSet space = {{'\t', '\r'},     {' ', ' '},       {0xA0, 0xA0},
                         {0x1680, 0x1680}, {0x2000, 0x200A}, {0x2028, 0x2029},
                         {0x202F, 0x202F}, {0x205F, 0x205F}, {0x3000, 0x3000}};
  return CharsOf(space | CharSet{{0xFEFF, 0xFEFF}}, space | CharSet{{0x1C, 0x1F}, {0x85, 0x85}});
}

bool HasOnly(const Regex& regex, bool (*is_of_kind)(char32_t)) {
  const std::vector<CharSet::Range>& ranges = regex.ecma.ranges();
  return !ranges.empty() && is_of_kind(ranges.front().first) && is_of_kind(ranges.back().second);
}

// Returns the characters that UTF-16 writes as one of `highs` and then one of `lows`.
Regex SurrogatePairs(const CharSet& highs, const CharSet& lows) {
  std::vector<CharSet::Range> ranges;
  for (const CharSet::Range& range : highs.ranges()) {
    for (char32_t high = range.first; high <= range.second; ++high) {
      for (const CharSet::Range& low : lows.ranges())
        ranges.emplace_back(JoinSurrogates(high, low.first), JoinSurrogates(high, low.second));
    }
  }
  const CharSet chars(std::move(ranges));
  return CharsOf(chars, chars);
}

class RegexParser {
 public:
  RegexParser(std::string_view pattern, Budget& budget) : rest_(pattern), budget_(budget) {}

  Regex Whole() {
    Regex regex = Disjunction();
    if (!rest_.empty()) Reject("it has a ) without a (");
    return regex;
  }

 private:
  [[noreturn]] static void Reject(std::string_view reason) {
    Fail(ErrorKind::kInput, "{}", reason);
  }

  bool Skip(std::string_view text) {
    if (!rest_.starts_with(text)) return false;
    rest_.remove_prefix(text.size());
    return true;
  }

  char32_t Take() {
    if (rest_.empty()) Reject("it ends within a class or an escape");
    const Utf8Char next = ReadUtf8(rest_);
    rest_.remove_prefix(next.bytes);
    return next.code;
  }

  Regex Charged(Regex regex) {
    const size_t ranges = regex.ecma.ranges().size() + regex.python.ranges().size();
    budget_.SpendOnAutomata(16 + ranges);
    budget_.Take(2 * (sizeof(Regex) + 32 + ranges * sizeof(CharSet::Range)));
    return regex;
  }

  Regex Disjunction() {
    Regex choice = {.kind = Regex::Kind::kChoice};
    do {
      Regex& sequence = choice.parts.emplace_back(Charged({}));
      while (!rest_.empty() && rest_[0] != '|' && rest_[0] != ')')
        Append(Quantified(Charged(Atom())), sequence.parts);
    } while (Skip("|"));
    return choice;
  }

  void Append(Regex part, std::vector<Regex>& parts) {
    if (!parts.empty() && HasOnly(parts.back(), IsHighSurrogate) && HasOnly(part, IsLowSurrogate)) {
      // The pairs are paid for before they are made, since there may be half a million ranges.
      budget_.SpendOnAutomata(1024 * part.ecma.ranges().size());
      parts.back() = Charged(SurrogatePairs(parts.back().ecma, part.ecma));
    } else {
      parts.push_back(std::move(part));
    }
  }

  // JavaScript and Python read [:alpha:] as its letters, which is never what is meant.
  void RejectPosixClass() const {
    if (!rest_.starts_with("[:")) return;
    const size_t end = rest_.find_first_not_of("abcdefghijklmnopqrstuvwxyz^", 2);
    if (end > 2 && end != rest_.npos && rest_.substr(end).starts_with(":]"))
      Reject(fmt::format("the POSIX class {:.30} is not supported", rest_.substr(0, end + 2)));
  }

  // Reads a quantifier into the counts of `repeat`. A brace that begins none is an ordinary
  // character.
  bool Quantifier(Regex& repeat) {
    repeat.min = rest_.starts_with('+') ? 1 : 0;
    repeat.max = rest_.starts_with('?') ? 1 : Regex::kUnbounded;
    if (Skip("*") || Skip("+") || Skip("?")) return true;
    if (!rest_.starts_with('{')) return false;
    const size_t close = rest_.find_first_not_of("0123456789,", 1);
    if (close == 1 || close == rest_.npos || rest_[close] != '}') return false;
    const std::string_view counts = rest_.substr(1, close - 1);
    const size_t comma = counts.find(',');
    const std::string_view last = comma == counts.npos ? counts : counts.substr(comma + 1);
    const auto min = ParseInteger<uint32_t>(counts.substr(0, comma));
    const auto max = last.empty() ? Regex::kUnbounded : ParseInteger<uint32_t>(last);
    if (!min || !max || *min > *max) Reject(fmt::format("{{{:.30}}} is no valid count", counts));
    repeat.min = *min;
    repeat.max = *max;
    rest_.remove_prefix(close + 1);
    return true;
  }

  Regex Quantified(Regex atom) {
    Regex repeat = {.kind = Regex::Kind::kRepeat};
    if (!Quantifier(repeat)) return atom;
    Skip("?");  // A lazy quantifier matches the same texts.
    repeat.parts.push_back(std::move(atom));
    return Charged(std::move(repeat));
  }

  Regex Atom() {
    if (Regex unused; Quantifier(unused)) Reject("it has a quantifier with nothing to repeat");
    if (Skip("^") || Skip("\\A")) return {.kind = Regex::Kind::kStart};
    if (Skip("$") || Skip("\\Z") || Skip("\\z")) return {.kind = Regex::Kind::kEnd};
    if (Skip("\\b")) return RegexParser(R"((?<=\w)(?!\w)|(?<!\w)(?=\w))", budget_).Whole();
    if (Skip("."))
      return Inverted(CharsOf({{'\n', '\n'}, {'\r', '\r'}, {0x2028, 0x2029}}, {{'\n', '\n'}}));
    if (Skip("(")) return Group();
    if (Skip("[")) return Class();
    return Skip("\\") ? Escape() : CharOf(Take());
  }

  Regex Group() {
    if (++depth_ > kMaxGroupDepth)
      Reject(fmt::format("its groups nest over {} deep", kMaxGroupDepth));
    Regex group = {.negated = rest_.starts_with("?!") || rest_.starts_with("?<!")};
    if (Skip("?=") || Skip("?!")) {
      group.kind = Regex::Kind::kLookahead;
    } else if (Skip("?<=") || Skip("?<!")) {
      group.kind = Regex::Kind::kLookbehind;
    } else if (Skip("?<") || Skip("?P<")) {
      while (Take() != '>') continue;
    } else if (!Skip("?:") && Skip("?")) {
      Reject("flags and other groups that begin with (? are not supported");
    }
    group.parts.push_back(Disjunction());
    if (!Skip(")")) Reject("it has a ( without a )");
    --depth_;
    return group;
  }

  Regex Class() {
    const bool negated = Skip("^");
    // The dialects disagree on whether this bracket closes the class. [^] is a common idiom.
    if (rest_.starts_with(']') && !negated) Reject("a class must not begin with ]");
    const auto member = [&] {
      return Charged(Skip("\\b") ? CharOf('\b') : Skip("\\") ? Escape() : CharOf(Take()));
    };
    const auto only = [](const Regex& chars) -> std::optional<char32_t> {
      const std::vector<CharSet::Range>& ranges = chars.ecma.ranges();
      if (ranges.size() != 1 || ranges[0].first != ranges[0].second) return std::nullopt;
      return ranges[0].first;
    };
    std::vector<CharSet::Range> ecma, python;
    const auto add = [&](const Regex& chars) {
      ecma.insert(ecma.end(), chars.ecma.ranges().begin(), chars.ecma.ranges().end());
      python.insert(python.end(), chars.python.ranges().begin(), chars.python.ranges().end());
    };
    while (!Skip("]")) {
      RejectPosixClass();
      const Regex first = member();
      add(first);
      if (rest_.starts_with("-]") || !Skip("-")) continue;
      const Regex last = member();
      add(last);
      const std::optional<char32_t> min = only(first), max = only(last);
      if (min && max && *min > *max) Reject("a range in a class is out of order");
      // Beside a class such as \w, a hyphen stands for itself.
      add(min && max ? CharsOf({{*min, *max}}, {{*min, *max}}) : CharOf('-'));
    }
    const Regex chars = CharsOf(CharSet(std::move(ecma)), CharSet(std::move(python)));
    return negated ? Inverted(chars) : chars;
  }

  std::string_view Braced() {
    const size_t close = rest_.find('}');
    if (!rest_.starts_with('{') || close == rest_.npos) Reject("an escape lacks its braces");
    return std::exchange(rest_, rest_.substr(close + 1)).substr(1, close - 1);
  }

  static char32_t HexValue(std::string_view digits) {
    const std::optional<uint32_t> code = ParseInteger<uint32_t>(digits, 16);
    if (!code || *code > kMaxCodePoint) Reject("an escape has no valid hexadecimal number");
    return *code;
  }

  char32_t Hex(size_t digits) {
    if (rest_.size() < digits) Reject("it ends within an escape");
    return HexValue(std::exchange(rest_, rest_.substr(digits)).substr(0, digits));
  }

  char32_t UnicodeEscape() {
    if (rest_.starts_with('{')) return HexValue(Braced());
    const char32_t unit = Hex(4);
    const std::string_view before = rest_;
    if (IsHighSurrogate(unit) && Skip("\\u") && !rest_.starts_with('{')) {
      if (const char32_t low = Hex(4); IsLowSurrogate(low)) return JoinSurrogates(unit, low);
    }
    rest_ = before;
    return unit;
  }

  Regex Category() {
    const std::string_view name = Braced();
    const std::optional<CharSet> chars = CharSet::OfCategory(name);
    if (!chars) Reject("\\p takes only the short name of a general category, such as L or Nd");
    return CharsOf(*chars, *chars);
  }

  // Reads what follows a backslash, if it stands for characters.
  Regex Escape() {
    const char32_t letter = Take();
    if (!IsAsciiLetterOrDigit(letter)) return CharOf(letter);
    if (letter == 'd' || letter == 'w' || letter == 's') return NamedClass(letter);
    if (letter == 'D' || letter == 'W' || letter == 'S') return Inverted(NamedClass(letter | 0x20));
    if (letter == 'p') return Category();
    if (letter == 'P') return Inverted(Category());
    if (letter == 'x') return CharOf(Hex(2));
    if (letter == 'u') return CharOf(UnicodeEscape());
    if (letter == '0' && rest_.find_first_of("0123456789") != 0) return CharOf(0);
    constexpr std::string_view kControls = "tnvfr";  // In the order of their codes.
    if (const size_t at = kControls.find(static_cast<char>(letter)); at != kControls.npos)
      return CharOf('\t' + at);
    if (letter == 'k' || (letter >= '1' && letter <= '9'))
      Reject("backreferences are not supported");
    Reject(fmt::format("the escape \\{} is not supported", static_cast<char>(letter)));
  }

  std::string_view rest_;
  Budget& budget_;
  size_t depth_ = 0;
};

}  // namespace

Regex ParseRegex(std::string_view pattern, Budget& budget) {
  return RegexParser(pattern, budget).Whole();
}

}  // namespace sluice
