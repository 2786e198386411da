// The parts of JSON that no schema changes, as rules of a grammar. Each token is costly, so only
// one spacing is allowed: that of Python's json.dumps, which models are trained on.
#pragma once

#include <optional>
#include <span>
#include <string_view>

#include "text/grammar/grammar.h"

namespace sluice {

class JsonSyntax {
 public:
  using Id = Grammar::Id;

  explicit JsonSyntax(Grammar& grammar);

  Id character() const { return character_; }
  Id wide_character() const { return wide_character_; }        // A character beyond ASCII.
  Id escaped_character() const { return escaped_character_; }  // A character within a JSON string.
  Id integer() const { return integer_; }
  Id number() const { return number_; }
  Id value() const { return value_; }

  // Matches a quoted string that is none of `keys`.
  Id OtherKey(std::span<const std::string_view> keys, Id next);
  // Matches a string of the JSON Schema format `name`, without quotes. Returns nothing if that
  // format is not supported.
  std::optional<Id> Format(std::string_view name, Id next);
  // Matches `rule` one or more times, with commas between.
  Id List(Id rule, Id next);

 private:
  Id RestOfOtherKey(std::span<const std::string_view> keys, size_t depth, Id free, Id next);
  Id Patterns(std::initializer_list<std::string_view> patterns, Id next);
  Id Date(Id next);
  Id Time(Id next);

  Grammar& grammar_;
  Id wide_character_, character_, escaped_character_, integer_, number_, value_;
};

}  // namespace sluice
