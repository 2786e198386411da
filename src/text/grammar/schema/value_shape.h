// The normal form of a schema, which the Normalizer makes and the grammar is built from.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "text/grammar/regex/automaton.h"
#include "text/grammar/schema/schema.h"

namespace sluice {

struct ValueSet;

// The values that satisfy all of a list of constraints. They all validate, but where a schema
// leaves much open they are fewer than it allows.
struct ValueShape {
  struct Property {
    std::string_view key;
    ValueSet* values;
    bool required;
  };

  std::vector<const Schema*> schemas;  // Those that were merged.
  Types types = kAllTypes;
  // If there are literals, they are all the values, and the fields after them do not count.
  std::optional<std::vector<const Json*>> literals;

  NumberRange range;

  CountRange length;
  // The strings that are left after a subtraction. Normalizer::Strings takes it into account.
  const Automaton* strings = nullptr;

  CountRange item_count;
  std::vector<ValueSet*> prefix_items;
  ValueSet* items = nullptr;
  bool unique_items = false;

  CountRange property_count;
  std::vector<Property> properties;
  // Whether the model may write further keys that match a pattern, and any that do not.
  bool has_pattern_keys = false, has_free_keys = false;

  bool has_other_keys() const { return has_pattern_keys || has_free_keys; }
  ValueSet* Item(size_t index) const {
    return index < prefix_items.size() ? prefix_items[index] : items;
  }
  // Whether `property_count` rules out some choice of the properties.
  bool CountsProperties() const {
    return property_count.min > RequiredCount() ||
           property_count.max < (has_other_keys() ? UINT32_MAX : properties.size());
  }
  size_t RequiredCount() const { return std::ranges::count(properties, true, &Property::required); }
  size_t bytes() const {
    return sizeof(ValueShape) + properties.size() * sizeof(Property) +
           (schemas.size() + prefix_items.size() + (literals ? literals->size() : 0)) *
               sizeof(void*);
  }
};

// The values that fit all of some schemas. The Normalizer owns it, and Shapes lists them.
struct ValueSet {
  std::vector<const Schema*> schemas;
  std::optional<std::vector<ValueShape>> shapes;
  bool in_progress = false;
};

}  // namespace sluice
