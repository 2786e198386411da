#include <algorithm>
#include <cmath>
#include <cstdint>

#include <fmt/format.h>

#include "base/json/json.h"

namespace sluice {
namespace {

std::string PrintNumber(const Json& number) {
  const std::string& literal = number.text();
  if (literal.find_first_of(".eE") == std::string::npos) return literal == "-0" ? "0" : literal;
  const double value = *number.number();
  if (std::isinf(value)) return value < 0 ? "-Infinity" : "Infinity";
  // fmt turns to exponents where Python does: below 1e-4 and from 1e16.
  std::string shortest = fmt::format("{}", value);
  if (shortest.find_first_of(".e") == std::string::npos) shortest += ".0";
  return shortest;
}

void Print(const Json& value, JsonStyle style, size_t depth, std::string& out);

std::string_view Comma(JsonStyle style) { return style == JsonStyle::kSpaced ? ", " : ","; }
std::string_view Colon(JsonStyle style) { return style == JsonStyle::kCanonical ? ":" : ": "; }

void BreakLine(JsonStyle style, size_t depth, std::string& out) {
  if (style == JsonStyle::kIndented) out.append("\n").append(4 * depth, ' ');
}

void PrintArray(const Json& array, JsonStyle style, size_t depth, std::string& out) {
  out += '[';
  for (const Json& item : array.items()) {
    if (&item != &array.items().front()) out += Comma(style);
    BreakLine(style, depth + 1, out);
    Print(item, style, depth + 1, out);
  }
  if (!array.items().empty()) BreakLine(style, depth, out);
  out += ']';
}

void PrintObject(const Json& object, JsonStyle style, size_t depth, std::string& out) {
  std::vector<const Json::Member*> members;
  members.reserve(object.members().size());
  for (const Json::Member& member : object.members()) members.push_back(&member);
  if (style == JsonStyle::kCanonical) {
    std::sort(members.begin(), members.end(), [](auto* a, auto* b) { return a->key < b->key; });
  }
  out += '{';
  for (const Json::Member* member : members) {
    if (member != members.front()) out += Comma(style);
    BreakLine(style, depth + 1, out);
    out += QuoteJson(member->key);
    out += Colon(style);
    Print(member->value, style, depth + 1, out);
  }
  if (!members.empty()) BreakLine(style, depth, out);
  out += '}';
}

void Print(const Json& value, JsonStyle style, size_t depth, std::string& out) {
  switch (value.type()) {
    case Json::Type::kNull:
      out += "null";
      break;
    case Json::Type::kBoolean:
      out += value.text();
      break;
    case Json::Type::kNumber:
      out += PrintNumber(value);
      break;
    case Json::Type::kString:
      out += QuoteJson(value.text());
      break;
    case Json::Type::kArray:
      PrintArray(value, style, depth, out);
      break;
    case Json::Type::kObject:
      PrintObject(value, style, depth, out);
      break;
  }
}

}  // namespace

std::string PrintJson(const Json& value, JsonStyle style) {
  std::string out;
  Print(value, style, 0, out);
  return out;
}

std::string EscapeJson(std::string_view text) {
  constexpr std::string_view kSpecial = "\"\\\b\f\n\r\t";
  constexpr std::string_view kLetters = "\"\\bfnrt";
  std::string out;
  out.reserve(text.size());
  for (const char c : text) {
    if (static_cast<uint8_t>(c) >= 0x20 && c != '"' && c != '\\') {
      out += c;
    } else if (const size_t i = kSpecial.find(c); i != std::string_view::npos) {
      out += {'\\', kLetters[i]};
    } else {
      out += fmt::format("\\u{:04x}", static_cast<uint8_t>(c));
    }
  }
  return out;
}

std::string QuoteJson(std::string_view text) { return '"' + EscapeJson(text) + '"'; }

}  // namespace sluice
