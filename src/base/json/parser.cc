#include <cstdint>

#include "base/json/json.h"
#include "base/numbers.h"
#include "base/refusal.h"
#include "base/utf8.h"

namespace sluice {
namespace {

// A recursive-descent parser, which throws kInput at the first fault.
class Parser {
 public:
  enum class Grammar { kStandard, kLenient };

  Parser(std::string_view text, Grammar grammar, size_t max_values = SIZE_MAX)
      : text_(text), lenient_(grammar == Grammar::kLenient), max_values_(max_values) {}

  Json Document() {
    Json value = Value(0);
    SkipSpace();
    if (at_ < text_.size()) Expected("the end");
    return value;
  }

  std::vector<JsonArgument> Arguments() {
    std::vector<JsonArgument> arguments;
    Sequence('{', '}', [&] {
      std::string key = Key();
      SkipSpace();
      const size_t start = at_;
      const Json value = Value(0);
      const bool is_string = value.type() == Json::Type::kString;
      arguments.push_back(
          {std::move(key), value.type(), is_string ? value.text() : std::string(Since(start))});
    });
    return arguments;
  }

 private:
  // `depth` arrays and objects are around this value.
  Json Value(int depth) {
    SkipSpace();
    if (values_++ == max_values_) Expected(fmt::format("at most {} values", max_values_));
    if (Peek() == '"') return Json::String(String());
    if (Peek() == '[' || Peek() == '{') {
      if (depth == kMaxJsonDepth) Expected(fmt::format("at most {} levels of nesting", depth));
      return Peek() == '[' ? Array(depth + 1) : Object(depth + 1);
    }
    if (Accept("null")) return {};
    if (Accept("true")) return Json::Boolean(true);
    if (Accept("false")) return Json::Boolean(false);
    const size_t start = at_;
    SkipNumber();
    return Json::Number(std::string(Since(start)));
  }

  Json Array(int depth) {
    std::vector<Json> items;
    Sequence('[', ']', [&] { items.push_back(Value(depth)); });
    return Json::Array(std::move(items));
  }

  Json Object(int depth) {
    std::vector<Json::Member> members;
    Sequence('{', '}', [&] {
      std::string key = Key();
      members.push_back({std::move(key), Value(depth)});
    });
    return Json::Object(std::move(members));
  }

  template <typename ReadElement>
  void Sequence(char opening, char closing, const ReadElement& read_element) {
    Require(opening);
    if (AcceptAfterSpace(closing)) return;
    do {
      read_element();
    } while (AcceptAfterSpace(','));
    if (!AcceptAfterSpace(closing)) Expected(fmt::format("',' or '{}'", closing));
  }

  std::string Key() {
    std::string key = String();
    Require(':');
    return key;
  }

  void SkipNumber() {
    if (lenient_ && (Accept("NaN") || Accept("Infinity") || Accept("-Infinity"))) return;
    Accept("-");
    if (!Accept("0")) SkipDigits("a value");
    if (Accept(".")) SkipDigits("a digit");
    if (Accept("e") || Accept("E")) {
      if (!Accept("+")) Accept("-");
      SkipDigits("a digit");
    }
  }

  void SkipDigits(std::string_view expected) {
    const size_t start = at_;
    while (Peek() >= '0' && Peek() <= '9') ++at_;
    if (at_ == start) Expected(expected);
  }

  std::string String() {
    Require('"');
    std::string text;
    while (true) {
      const size_t start = at_;
      while (at_ < text_.size() && StandsForItself(text_[at_])) ++at_;
      text += Since(start);
      if (Accept("\"")) break;
      if (!Accept("\\")) Expected(at_ < text_.size() ? "an escape for this character" : "'\"'");
      AppendUtf8(Escape(), text);
    }
    if (!IsValidUtf8(text)) text = RepairUtf8(text);
    return text;
  }

  bool StandsForItself(char c) const {
    return c != '"' && c != '\\' && (static_cast<uint8_t>(c) >= 0x20 || lenient_);
  }

  // Reads what follows a backslash, and returns the character that it stands for.
  char32_t Escape() {
    constexpr std::string_view kLetters = "\"\\/bfnrt";
    constexpr std::u32string_view kMeanings = U"\"\\/\b\f\n\r\t";
    if (const size_t i = kLetters.find(Peek()); i != std::string_view::npos) {
      ++at_;
      return kMeanings[i];
    }
    if (!Accept("u")) Expected("an escape");
    const char32_t unit = HexUnit();
    const size_t after_unit = at_;
    if (IsHighSurrogate(unit) && Accept("\\u")) {
      if (const char32_t low = HexUnit(); IsLowSurrogate(low)) return JoinSurrogates(unit, low);
      at_ = after_unit;
    }
    return IsHighSurrogate(unit) || IsLowSurrogate(unit) ? kReplacementCharacter : unit;
  }

  char32_t HexUnit() {
    const std::optional<uint16_t> unit = ParseInteger<uint16_t>(text_.substr(at_, 4), 16);
    if (!unit || at_ + 4 > text_.size()) Expected("four hex digits");
    at_ += 4;
    return *unit;
  }

  // Returns the next byte or, at the end of the text, NUL, which no rule accepts.
  char Peek() const { return at_ < text_.size() ? text_[at_] : '\0'; }
  std::string_view Since(size_t start) const { return text_.substr(start, at_ - start); }

  void SkipSpace() {
    while (Peek() == ' ' || Peek() == '\n' || Peek() == '\r' || Peek() == '\t') ++at_;
  }

  bool Accept(std::string_view word) {
    if (!text_.substr(at_).starts_with(word)) return false;
    at_ += word.size();
    return true;
  }

  bool AcceptAfterSpace(char c) {
    SkipSpace();
    return Accept({&c, 1});
  }

  void Require(char c) {
    if (!AcceptAfterSpace(c)) Expected(fmt::format("'{}'", c));
  }

  [[noreturn]] void Expected(std::string_view what) const {
    RefuseInput("Invalid JSON at offset {}: expected {}.", at_, what);
  }

  std::string_view text_;
  bool lenient_;
  size_t max_values_;
  size_t values_ = 0;
  size_t at_ = 0;
};

}  // namespace

Json ParseJson(std::string_view text, size_t max_values) {
  return Parser(WithoutByteOrderMark(text), Parser::Grammar::kStandard, max_values).Document();
}

bool IsJson(std::string_view text) {
  try {
    Parser(text, Parser::Grammar::kStandard).Document();
    return true;
  } catch (const Error&) {
    return false;
  }
}

std::optional<std::vector<JsonArgument>> ParseJsonArguments(std::string_view text) {
  try {
    return Parser(text, Parser::Grammar::kLenient).Arguments();
  } catch (const Error&) {
    return std::nullopt;
  }
}

}  // namespace sluice
