#include "text/chat/roles/python_text.h"

#include <algorithm>
#include <vector>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/utf8.h"
#include "text/tokenizer/char_class.h"

namespace sluice {
namespace {

// Python's spaces are Unicode's, and the four ASCII separators.
bool IsPythonSpace(char32_t code) {
  return (ClassOf(code) & (kSpace | kLineBreak)) != 0 || (code >= 0x1C && code <= 0x1F);
}

std::string PythonQuoted(std::string_view text) {
  constexpr std::string_view kEscaped = "\\\n\r\t", kLetters = "\\nrt";
  const char quote = text.find('\'') != text.npos && text.find('"') == text.npos ? '"' : '\'';
  std::string out(1, quote);
  for (const char c : text) {
    if (const size_t i = kEscaped.find(c); i != kEscaped.npos || c == quote) {
      out += {'\\', c == quote ? c : kLetters[i]};
    } else if (static_cast<uint8_t>(c) < 0x20 || c == 0x7F) {
      out += fmt::format("\\x{:02x}", static_cast<uint8_t>(c));
    } else {
      out += c;
    }
  }
  return out + quote;
}

std::string PythonRepr(const Json& value) {
  std::vector<std::string> parts;
  switch (value.type()) {
    case Json::Type::kNull:
      return "None";
    case Json::Type::kBoolean:
      return value.is_true() ? "True" : "False";
    case Json::Type::kNumber:
      return PrintJson(value);
    case Json::Type::kString:
      return PythonQuoted(value.text());
    case Json::Type::kArray:
      for (const Json& item : value.items()) parts.push_back(PythonRepr(item));
      return fmt::format("[{}]", fmt::join(parts, ", "));
    case Json::Type::kObject:
      for (const auto& [key, member] : value.members())
        parts.push_back(PythonQuoted(key) + ": " + PythonRepr(member));
  }
  return fmt::format("{{{}}}", fmt::join(parts, ", "));
}

}  // namespace

std::string_view PythonStrip(std::string_view text) {
  size_t begin = text.size(), end = 0;
  for (size_t at = 0; at < text.size();) {
    const Utf8Char next = ReadUtf8(text.substr(at));
    if (!IsPythonSpace(next.code)) {
      begin = std::min(begin, at);
      end = at + next.bytes;
    }
    at += next.bytes;
  }
  return begin < end ? text.substr(begin, end - begin) : "";
}

std::string PythonStr(const Json& value) {
  return value.type() == Json::Type::kString ? value.text() : PythonRepr(value);
}

}  // namespace sluice
