// A JSON value, parser and printer that keep what a prompt depends on: the order of keys, and each
// number as it was written. Requests and a model's small files are read with it. A value is
// immutable, so any number of threads may read it.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace sluice {

// Arrays and objects nest at most this deep, which bounds every recursion over a parsed value.
inline constexpr int kMaxJsonDepth = 512;

class Json {
 public:
  enum class Type { kNull, kBoolean, kNumber, kString, kArray, kObject };
  struct Member;

  Json() = default;  // The default value is null.
  static Json Boolean(bool value);
  static Json Number(std::string literal);
  static Json String(std::string text);
  static Json Array(std::vector<Json> items);
  // A key that repeats keeps its first place and its last value.
  static Json Object(std::vector<Member> members);

  Type type() const { return type_; }
  bool is_null() const { return type_ == Type::kNull; }
  bool is_true() const { return type_ == Type::kBoolean && text_ == "true"; }

  // text() is a string's decoded text, or the literal of a number or boolean. text(), items() and
  // members() are empty for the types that have none.
  const std::string& text() const { return text_; }
  const std::vector<Json>& items() const { return items_; }
  const std::vector<Member>& members() const { return members_; }

  // The value of a number, which beyond a double's range is zero or infinite. Other types have
  // none.
  std::optional<double> number() const;

  // Returns null if there is no member `key`, or if this is no object.
  const Json& operator[](std::string_view key) const;

 private:
  Json(Type type, std::string text);

  Type type_ = Type::kNull;
  std::string text_;
  std::vector<Json> items_;
  std::vector<Member> members_;
};

struct Json::Member {
  std::string key;
  Json value;
};

// Returns "null", "boolean", "number", "string", "array" or "object".
std::string_view JsonTypeName(Json::Type type);

// Parses standard JSON after an optional byte-order mark, or throws kInput with the offset.
// Lone surrogates and invalid UTF-8 in strings become U+FFFD.
Json ParseJson(std::string_view text, size_t max_values = SIZE_MAX);

// Whether `text` is exactly one standard JSON value.
bool IsJson(std::string_view text);

// One top-level member of a tool call's arguments.
struct JsonArgument {
  std::string key;
  Json::Type type;
  std::string text;  // Decoded for a string, and otherwise exactly as in the source.
};

// Returns the members of the object that `text` starts with, repeated keys included, or nothing if
// there is no such object. Strings may hold control characters, and NaN and (-)Infinity count as
// numbers.
std::optional<std::vector<JsonArgument>> ParseJsonArguments(std::string_view text);

// All styles print as Python's json.dumps does, since the model was trained on that: integers keep
// all their digits, other numbers become the shortest form of a double, and non-ASCII is literal.
enum class JsonStyle {
  kCanonical,  // Sorted keys, no spaces.
  kSpaced,     // Keys in their order, with ", " and ": ".
  kIndented,   // Keys in their order, and each item on a line, indented by four spaces a level.
};
std::string PrintJson(const Json& value, JsonStyle style = JsonStyle::kCanonical);

// Returns `text` as the inside of a JSON string. It works byte by byte, so `text` may be cut
// anywhere.
std::string EscapeJson(std::string_view text);
// Returns `text` escaped and within quotes.
std::string QuoteJson(std::string_view text);

}  // namespace sluice
