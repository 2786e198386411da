#include "text/grammar/distinct_values.h"

#include <algorithm>
#include <utility>

#include "base/json/json.h"

namespace sluice {
namespace {

// Returns `text` without the zeros at the end of each fraction, and without a point that is left
// with no digits. If a text begins another one, so does its result.
std::string WithoutTrailingZeros(std::string_view text) {
  std::string plain;
  bool quoted = false, in_fraction = false;
  const auto end_fraction = [&] {
    if (!std::exchange(in_fraction, false)) return;
    while (plain.back() == '0') plain.pop_back();
    if (plain.back() == '.') plain.pop_back();
  };
  for (size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (c < '0' || c > '9') end_fraction();
    plain += c;
    if (quoted && c == '\\' && i + 1 < text.size()) plain += text[++i];
    quoted ^= c == '"';
    in_fraction |= !quoted && c == '.';
  }
  end_fraction();
  return plain;
}

bool HasObject(std::string_view value) {
  return value.find_first_of("[{") == 0 && value.find('{') != value.npos;
}

// Whether `text` may be the beginning of `value`, with the members of its objects in any order.
bool MayBegin(std::string_view text, std::string_view value) {
  if (value.starts_with(text)) return true;
  if (text.size() > value.size() || !HasObject(value) || text[0] != value[0]) return false;
  // Reordering members moves the pieces between commas and brackets, and changes none.
  while (!text.empty()) {
    text.remove_prefix(std::min(text.find_first_not_of(",[]{} "), text.size()));
    const std::string_view piece = text.substr(0, text.find_first_of(",[]{}"));
    if (value.find(piece) == value.npos) return false;
    text.remove_prefix(piece.size());
  }
  return true;
}

template <typename Predicate>
bool AnyLine(std::string_view lines, const Predicate& holds) {
  for (size_t end = 0; (end = lines.find('\n')) != lines.npos; lines.remove_prefix(end + 1)) {
    if (holds(lines.substr(0, end))) return true;
  }
  return false;
}

}  // namespace

bool MayBecomeOneOf(std::string_view text, std::string_view values) {
  const std::string plain = WithoutTrailingZeros(text);
  return AnyLine(values, [&](std::string_view value) { return MayBegin(plain, value); });
}

bool AddDistinctValue(std::string_view text, std::string& values) {
  const std::string plain = WithoutTrailingZeros(text);
  const auto equals = [&](std::string_view value) {
    if (value.size() != plain.size() || !MayBegin(plain, value)) return false;
    return value == plain || PrintJson(ParseJson(value)) == PrintJson(ParseJson(plain));
  };
  if (AnyLine(values, equals)) return false;
  values.append(plain).push_back('\n');
  return true;
}

}  // namespace sluice
