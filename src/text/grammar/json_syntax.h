// The parts of JSON that no schema changes, as rules of a grammar. Each token is costly, so only
// one spacing is allowed: that of Python's json.dumps, which models are trained on.
#pragma once

#include <initializer_list>
#include <string_view>

#include "text/grammar/grammar.h"

namespace sluice {

class JsonSyntax {
 public:
  using Id = Grammar::Id;

  explicit JsonSyntax(Grammar& grammar);

  Id character() const { return character_; }
  Id escaped_character() const { return escaped_character_; }  // A character within a JSON string.
  Id integer() const { return integer_; }
  Id number() const { return number_; }
  Id value() const { return value_; }

  // Matches `rule` one or more times, with commas between.
  Id List(Id rule, Id next);

 private:
  Id String(Id next);
  Id Patterns(std::initializer_list<std::string_view> patterns, Id next);

  Grammar& grammar_;
  Id character_, escaped_character_, integer_, number_, value_;
};

}  // namespace sluice
