// One subschema of a JSON Schema, with its keywords checked and the drafts' spellings unified.
// It is plain data, which points into the schema's JSON and to other subschemas of its document.
#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/json/json.h"
#include "text/chat/calls/tool_types.h"
#include "text/grammar/regex/pattern.h"
#include "text/grammar/schema/bound.h"
#include "text/grammar/schema/formats.h"

namespace sluice {

// The limits on a number of characters, items or properties.
struct CountRange {
  uint32_t min = 0, max = UINT32_MAX;

  void Intersect(const CountRange& other) {
    min = std::max(min, other.min);
    max = std::min(max, other.max);
  }
  bool empty() const { return min > max; }
  bool Contains(size_t count) const { return min <= count && count <= max; }
};

// A pointer to a subschema that is absent is null, and allows anything.
struct Schema {
  // The schemas of anyOf or oneOf, or the cases that `if` or a dependency comes to.
  struct Alternatives {
    std::string_view keyword;
    std::vector<const Schema*> options;

    bool exclusive() const { return keyword == "oneOf"; }
  };
  using Named = std::pair<std::string_view, const Schema*>;

  // The schema's path is its parent's, and then `step`.
  const Schema* parent = nullptr;
  std::string step;
  // How many keywords constrain a value, and whether any others were left out.
  uint32_t keyword_count = 0;
  bool incomplete = false;

  Types types = kAllTypes;
  bool has_type = false;
  Types constrained_types = 0;  // The types that its other keywords say something about.
  // The values of enum and const, in order, and their ValueKeys.
  std::optional<std::vector<const Json*>> literals;
  std::set<std::string> literal_keys;

  NumberRange range;
  std::optional<Divisor> divisor;

  CountRange length;
  std::optional<std::string_view> pattern;
  std::optional<CountedPattern> counted_pattern;  // A cheaper form of `pattern`, if it has one.
  const StringFormat* format = nullptr;

  CountRange item_count;
  std::vector<const Schema*> prefix_items;
  const Schema* items = nullptr;
  bool unique_items = false;

  CountRange property_count;
  bool has_properties = false;
  std::vector<Named> properties, pattern_properties;
  std::map<std::string_view, const Schema*> properties_by_key;
  const Schema* additional_properties = nullptr;
  const Schema* property_names = nullptr;
  std::vector<std::string_view> required, forbidden;

  std::vector<const Schema*> all_of;  // The target of $ref is among them.
  // Keywords of another draft than the schema's. An answer obeys them, but a validator may ignore
  // them, so they never show that a value does not fit.
  std::vector<const Schema*> foreign;
  std::vector<Alternatives> alternatives;
  const Schema* negated = nullptr;
  std::string_view negating_keyword = "not";

  const Schema* Item(size_t index) const {
    return index < prefix_items.size() ? prefix_items[index] : items;
  }
};

}  // namespace sluice
