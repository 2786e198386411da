#include "text/chat/roles/jinja_lexer.h"

#include <algorithm>
#include <utility>

#include "base/ascii.h"

namespace sluice {
namespace {

constexpr std::string_view kJinjaBlanks = " \t\n\v\f";
constexpr std::string_view kJinjaWordBytes =
    "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_";

// Jinja reads every kind of line end as LF, and drops one at the very end.
std::string WithJinjaLineEnds(std::string_view jinja) {
  std::string text = ReplaceAll(ReplaceAll(jinja, "\r\n", "\n"), "\r", "\n");
  if (text.ends_with('\n')) text.pop_back();
  return text;
}

class JinjaLexer {
 public:
  explicit JinjaLexer(std::string_view source) : source_(source), rest_(source) {}

  std::optional<std::vector<JinjaPiece>> Run() {
    while (!rest_.empty()) {
      ReadText();
      if (!rest_.empty() && !ReadTag()) return std::nullopt;
    }
    return std::move(pieces_);
  }

 private:
  bool Skip(std::string_view start) {
    if (!rest_.starts_with(start)) return false;
    rest_.remove_prefix(start.size());
    return true;
  }

  std::string_view Take(size_t count) {
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(taken.size());
    return taken;
  }

  void SkipBlanks() { Take(rest_.find_first_not_of(kJinjaBlanks)); }

  // Reads up to the next tag, whose opening decides which blanks before it are dropped.
  void ReadText() {
    const bool starts_line = rest_.size() == source_.size() || rest_.data()[-1] == '\n';
    size_t tag = rest_.find('{');
    while (tag != rest_.npos && rest_.substr(tag + 1, 1).find_first_of("{%#") != 0)
      tag = rest_.find('{', tag + 1);
    std::string_view text = Take(tag);
    const std::string_view sign = rest_.empty() ? "" : rest_.substr(2, 1);
    if (sign == "-") {
      text = text.substr(0, text.find_last_not_of(kJinjaBlanks) + 1);
    } else if (!rest_.empty() && sign != "+" && !rest_.starts_with("{{")) {
      const size_t line = text.rfind('\n') + 1;
      if ((line > 0 || starts_line) && text.find_first_not_of(kJinjaBlanks, line) == text.npos)
        text = text.substr(0, line);
    }
    if (!text.empty()) pieces_.push_back({JinjaPiece::Kind::kText, std::string(text)});
  }

  bool ReadTag() {
    const char opener = Take(2)[1];
    if (!Skip("-")) Skip("+");
    if (opener == '#') {
      const size_t end = rest_.find("#}");
      if (end == rest_.npos) return false;
      Take(end > 0 && (rest_[end - 1] == '-' || rest_[end - 1] == '+') ? end - 1 : end);
      return SkipEnd("#}");
    }
    JinjaPiece tag = {opener == '{' ? JinjaPiece::Kind::kExpression : JinjaPiece::Kind::kStatement};
    int open_braces = 0;
    for (SkipBlanks(); open_braces > 0 || !SkipEnd(opener == '{' ? "}}" : "%}"); SkipBlanks()) {
      std::optional<std::string> token = ReadToken();
      if (!token) return false;
      open_braces += (*token == "{" ? 1 : 0) - (*token == "}" ? 1 : 0);
      tag.tokens.push_back(std::move(*token));
    }
    pieces_.push_back(std::move(tag));
    return true;
  }

  // Skips the end of a tag, if it comes next, and the blanks that it drops.
  bool SkipEnd(const std::string& end) {
    if (Skip("-" + end)) {
      SkipBlanks();
      return true;
    }
    if (!Skip(end)) return end != "}}" && Skip("+" + end);
    if (end != "}}") Skip("\n");
    return true;
  }

  std::optional<std::string> ReadToken() {
    if (rest_.empty()) return std::nullopt;
    const char quote = rest_.front();
    if (quote != '"' && quote != '\'')
      return std::string(Take(std::max<size_t>(rest_.find_first_not_of(kJinjaWordBytes), 1)));
    constexpr std::string_view kEscapes = "ntr\\'\"", kEscaped = "\n\t\r\\'\"";
    std::string token = "\"";
    for (Take(1); !rest_.empty();) {
      const char c = Take(1).front();
      if (c == quote) return token;
      const size_t escape = c == '\\' && !rest_.empty() ? kEscapes.find(Take(1)) : kEscapes.npos;
      if (c == '\\' && escape == kEscapes.npos) break;
      token += c == '\\' ? kEscaped[escape] : c;
    }
    return std::nullopt;
  }

  std::string_view source_;
  std::string_view rest_;
  std::vector<JinjaPiece> pieces_;
};

}  // namespace

std::optional<std::vector<JinjaPiece>> LexJinja(std::string_view jinja) {
  const std::string source = WithJinjaLineEnds(jinja);
  return JinjaLexer(source).Run();
}

}  // namespace sluice
