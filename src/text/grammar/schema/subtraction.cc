#include "text/grammar/schema/subtraction.h"

#include <algorithm>
#include <iterator>

#include "text/grammar/schema/normalizer.h"

namespace sluice {
namespace {

constexpr size_t kMaxSubtractionDepth = 120;

void Unite(Subtraction::Rest part, Subtraction::Rest& rest) {
  rest.whole |= part.whole;
  rest.inexact |= part.inexact;
  std::ranges::move(part.shapes, std::back_inserter(rest.shapes));
}

// Returns the bound of the numbers on the other side of `bound`.
Bound OtherSide(Bound bound) {
  bound.exclusive = !bound.exclusive;
  return bound;
}

// Returns the ranges between the numbers among `literals`.
std::vector<NumberRange> RangesAround(const std::vector<const Json*>& literals) {
  std::vector<Bound> numbers;
  for (const Json* literal : literals) {
    if (literal->type() == Json::Type::kNumber)
      numbers.push_back(Bound::OfValue(literal->text(), /*exclusive=*/true));
  }
  std::ranges::sort(numbers, [](const Bound& a, const Bound& b) { return a.Compare(b) < 0; });
  std::vector<NumberRange> ranges(1);
  for (const Bound& number : numbers) {
    ranges.back().max = number;
    ranges.push_back({.min = number});
  }
  return ranges;
}

}  // namespace

Subtraction::Rest Subtraction::FromAll(const std::vector<ValueShape>& shapes,
                                       const Schema& schema) {
  Rest rest;
  std::vector<const ValueShape*> untouched;
  for (const ValueShape& shape : shapes) {
    if (Rest part = From(shape, schema); part.whole) {
      untouched.push_back(&shape);
    } else {
      Unite(std::move(part), rest);
    }
    if (rest.shapes.size() > std::max(Normalizer::kMaxShapes, shapes.size()))
      return {.inexact = true};
  }
  if (untouched.size() == shapes.size()) return {.whole = true};
  for (const ValueShape* shape : untouched) AddCopy(*shape, rest);
  return rest;
}

Subtraction::Rest Subtraction::From(const ValueShape& shape, const Schema& schema) {
  normalizer_.document().budget().Spend(2 + shape.schemas.size() / 16);
  // A schema that is not enforced in full rules nothing out.
  if (schema.incomplete || (shape.types & schema.types) == 0) return {.whole = true};
  if (shape.literals) return FromLiterals(shape, schema);
  if (schema.keyword_count == 0 || std::ranges::count(shape.schemas, &schema) != 0) return {};
  const bool is_number = (shape.types & ~kNumberTypes) == 0;
  if (!is_number && shape.types != kStringType && shape.types != kArrayType &&
      shape.types != kObjectType)
    return FromEachType(shape, schema);
  if (depth_ >= kMaxSubtractionDepth) return {.inexact = true};

  ++depth_;
  Rest rest = {.inexact = !schema.foreign.empty()};
  if (schema.literals) {
    const auto may_be_among = [&](const Json* each) { return (TypeOf(*each) & shape.types) != 0; };
    normalizer_.document().budget().Spend(schema.literals->size());
    rest.whole = std::ranges::none_of(*schema.literals, may_be_among);
    rest.inexact |= (shape.types & (kArrayType | kObjectType)) != 0;
  }
  if (!rest.whole && is_number) AddNumbers(shape, schema, rest);
  if (!rest.whole && shape.types == kStringType) AddStrings(shape, schema, rest);
  if (!rest.whole && shape.types == kArrayType) AddArrays(shape, schema, rest);
  if (!rest.whole && shape.types == kObjectType) AddObjects(shape, schema, rest);
  if (!rest.whole) AddCombinations(shape, schema, rest);
  --depth_;
  return rest;
}

Subtraction::InnerRest Subtraction::FromSet(ValueSet* set, const Schema* schema) {
  if (schema == nullptr || (schema->keyword_count == 0 && !schema->incomplete))
    return {.inexact = false};
  if (schema->types == 0) return {.values = set, .whole = true};
  if (!normalizer_.CanNormalize(set)) return {};
  // A recursive schema finds the entry as it is at first, and so counts on nothing.
  const auto [entry, added] = inner_rests_.try_emplace({set, schema});
  if (!added) return entry->second;
  normalizer_.document().budget().Take(96);
  Rest rest = FromAll(normalizer_.Shapes(set), *schema);
  if (rest.whole) return entry->second = {.values = set, .whole = true};
  ValueSet* values =
      rest.shapes.empty() ? nullptr : normalizer_.SetOfShapes(std::move(rest.shapes));
  return entry->second = {.values = values, .inexact = rest.inexact};
}

Subtraction::Rest Subtraction::FromLiterals(const ValueShape& shape, const Schema& schema) {
  ValueShape kept = {.types = 0, .literals = std::vector<const Json*>()};
  for (const Json* literal : *shape.literals) {
    if (normalizer_.validator().Fits(*literal, &schema, Reading::kWide)) continue;
    kept.literals->push_back(literal);
    kept.types |= TypeOf(*literal);
  }
  Rest rest = {.whole = kept.literals->size() == shape.literals->size()};
  if (!rest.whole && kept.types != 0) AddCopy(kept, rest);
  return rest;
}

Subtraction::Rest Subtraction::FromEachType(const ValueShape& shape, const Schema& schema) {
  static const Json kConstants[] = {Json(), Json::Boolean(true), Json::Boolean(false)};
  Rest parts;
  ValueShape constants = {.types = static_cast<Types>(shape.types & (kNullType | kBooleanType)),
                          .literals = std::vector<const Json*>()};
  for (const Json& constant : kConstants) {
    if ((TypeOf(constant) & shape.types) != 0) constants.literals->push_back(&constant);
  }
  if (constants.types != 0) parts.shapes.push_back(std::move(constants));
  for (const Types types : {kNumberTypes, kStringType, kArrayType, kObjectType}) {
    if ((shape.types & types) != 0) AddCopy(shape, parts).types &= types;
  }
  return FromAll(parts.shapes, schema);
}

ValueShape& Subtraction::AddCopy(const ValueShape& shape, Rest& rest) {
  normalizer_.document().budget().Take(shape.bytes());
  return rest.shapes.emplace_back(shape);
}

void Subtraction::AddCombinations(const ValueShape& shape, const Schema& schema, Rest& rest) {
  for (const Schema* part : schema.all_of) {
    if (!rest.whole) Unite(From(shape, *part), rest);
  }
  for (const Schema::Alternatives& each : schema.alternatives) {
    if (rest.whole) return;
    Rest fits_none = {.whole = true};
    AddCopy(shape, fits_none);
    for (const Schema* option : each.options) {
      Rest after = FromAll(fits_none.shapes, *option);
      after.inexact |= fits_none.inexact;
      if (!after.whole) fits_none = std::move(after);
    }
    // The values that fit several options fail oneOf too.
    fits_none.inexact |= each.exclusive();
    Unite(std::move(fits_none), rest);
  }
  if (schema.negated == nullptr || rest.whole) return;
  // The values that fit the negated schema fail this one. That is plain if all do, or none.
  const Rest outside = From(shape, *schema.negated);
  rest.whole = !outside.whole && outside.shapes.empty() && !outside.inexact;
  rest.inexact |= !outside.whole;
}

void Subtraction::AddCounts(const ValueShape& shape, CountRange ValueShape::*counts,
                            CountRange possible, CountRange allowed, Rest& rest) {
  rest.whole |= possible.max < allowed.min || possible.min > allowed.max;
  if (rest.whole) return;
  if (possible.min < allowed.min) (AddCopy(shape, rest).*counts).max = allowed.min - 1;
  if (possible.max > allowed.max) (AddCopy(shape, rest).*counts).min = allowed.max + 1;
}

void Subtraction::AddNumbers(const ValueShape& shape, const Schema& schema, Rest& rest) {
  NumberRange common = shape.range;
  common.Intersect(schema.range);
  rest.whole = common.empty();
  if (rest.whole) return;
  if ((shape.types & ~schema.types) != 0) AddCopy(shape, rest).types &= ~schema.types;
  std::vector<NumberRange> outside;
  if (schema.literals) outside = RangesAround(*schema.literals);
  if (schema.range.min) outside.push_back({.max = OtherSide(*schema.range.min)});
  if (schema.range.max) outside.push_back({.min = OtherSide(*schema.range.max)});
  for (NumberRange& range : outside) {
    range.Intersect(shape.range);
    if (!range.empty()) AddCopy(shape, rest).range = range;
  }
  rest.inexact |= schema.divisor.has_value();
}

void Subtraction::AddStrings(const ValueShape& shape, const Schema& schema, Rest& rest) {
  AddCounts(shape, &ValueShape::length, shape.length, schema.length, rest);
  SchemaDocument& document = normalizer_.document();
  const auto without = [&](std::string_view keyword, const Automaton* matching) {
    rest.whole |= matching == nullptr;
    if (rest.whole) return;
    const Automaton* own = normalizer_.Strings(shape);
    if (own == nullptr) own = &Automaton::AnyText();
    const Automaton* others = document.TryAutomaton(schema, keyword, [&] {
      rest.whole = own->Intersection(*matching, document.budget()).empty();
      return rest.whole ? Automaton() : own->Without(*matching, document.budget());
    });
    rest.whole |= others == nullptr;
    if (!rest.whole && !others->empty()) AddCopy(shape, rest).strings = others;
  };
  if (schema.literals) {
    std::vector<std::string_view> texts;
    for (const Json* literal : *schema.literals) {
      if (literal->type() == Json::Type::kString) texts.emplace_back(literal->text());
    }
    without("enum", document.TryAutomaton(schema, "enum", [&] {
      return Automaton::OfTexts(texts, document.budget());
    }));
  }
  if (schema.pattern)
    without("pattern", document.Pattern(schema, "pattern", *schema.pattern, Reading::kWide));
  if (schema.format != nullptr)
    without("format", document.Pattern(schema, "format", schema.format->wide, Reading::kWide));
  rest.inexact |= schema.pattern || schema.format != nullptr;
}

void Subtraction::AddArrays(const ValueShape& shape, const Schema& schema, Rest& rest) {
  AddCounts(shape, &ValueShape::item_count, shape.item_count, schema.item_count, rest);
  rest.inexact |= schema.unique_items && !shape.unique_items;
  const size_t last = std::max(shape.prefix_items.size(), schema.prefix_items.size());
  for (uint32_t i = 0; i <= last && i < shape.item_count.max && !rest.whole; ++i) {
    normalizer_.document().budget().Spend(1);
    if (shape.Item(i) == normalizer_.nothing()) break;
    const InnerRest item = FromSet(shape.Item(i), schema.Item(i));
    rest.whole = item.whole && i < shape.item_count.min;
    // Of the items that are alike, only the first is made to fail.
    rest.inexact |= !item.whole && (item.inexact || (i == last && item.values != nullptr));
    if (rest.whole || item.values == nullptr) continue;
    ValueShape& part = AddCopy(shape, rest);
    part.item_count.Intersect({.min = i + 1});
    if (item.whole) continue;
    part.prefix_items.resize(std::max<size_t>(part.prefix_items.size(), i + 1), part.items);
    part.prefix_items[i] = item.values;
  }
}

ValueShape::Property Subtraction::PropertyOf(const ValueShape& shape, std::string_view key) {
  normalizer_.document().budget().Spend(1 + shape.properties.size() / 16);
  const auto named = std::ranges::find(shape.properties, key, &ValueShape::Property::key);
  if (named != shape.properties.end()) return *named;
  const bool possible =
      shape.has_free_keys || std::ranges::any_of(shape.schemas, [&](const Schema* schema) {
        return std::ranges::any_of(schema->pattern_properties, [&](const Schema::Named& each) {
          const Automaton* keys = normalizer_.document().Pattern(*schema, "patternProperties",
                                                                 each.first, Reading::kNarrow);
          return keys == nullptr || keys->Matches(key);
        });
      });
  return {key, possible ? normalizer_.ValuesOfKey(shape, key) : normalizer_.nothing(), false};
}

void Subtraction::AddWith(const ValueShape& shape, const ValueShape::Property& property,
                          Rest& rest) {
  std::vector<ValueShape::Property>& properties = AddCopy(shape, rest).properties;
  const auto named = std::ranges::find(properties, property.key, &ValueShape::Property::key);
  (named == properties.end() ? properties.emplace_back() : *named) = property;
}

void Subtraction::AddByKeys(const ValueShape& shape, const Schema& schema, Rest& rest) {
  ValueSet* const nothing = normalizer_.nothing();
  const auto is_absent = [&](std::string_view key) {
    return PropertyOf(shape, key).values == nothing;
  };
  const auto is_present = [&](std::string_view key) { return PropertyOf(shape, key).required; };
  rest.whole = std::ranges::any_of(schema.required, is_absent) ||
               std::ranges::any_of(schema.forbidden, is_present);
  if (rest.whole) return;
  for (const std::string_view key : schema.required) {
    if (!is_present(key)) AddWith(shape, {key, nothing, false}, rest);
  }
  for (const std::string_view key : schema.forbidden) {
    if (!is_absent(key)) AddWith(shape, {key, PropertyOf(shape, key).values, true}, rest);
  }
}

void Subtraction::AddByValue(const ValueShape& shape, const ValueShape::Property& property,
                             const Schema& schema, Rest& rest) {
  if (rest.whole || property.values == normalizer_.nothing()) return;
  for (const Schema* part :
       normalizer_.validator().SchemasOfKey(schema, property.key, Reading::kWide)) {
    const InnerRest value = FromSet(property.values, part);
    rest.whole = value.whole && property.required;
    if (rest.whole) return;
    rest.inexact |= !value.whole && value.inexact;
    if (value.values != nullptr) AddWith(shape, {property.key, value.values, true}, rest);
  }
}

void Subtraction::AddObjects(const ValueShape& shape, const Schema& schema, Rest& rest) {
  // Most unions have a required property with a constant, which settles the matter at little cost.
  for (const ValueShape::Property& property : shape.properties) {
    const auto tag = schema.properties_by_key.find(property.key);
    rest.whole = property.required && tag != schema.properties_by_key.end() &&
                 tag->second->literals && FromSet(property.values, tag->second).whole;
    if (rest.whole) return;
  }
  AddByKeys(shape, schema, rest);
  CountRange possible = shape.property_count;
  possible.Intersect(
      {static_cast<uint32_t>(shape.RequiredCount()),
       shape.has_other_keys() ? UINT32_MAX : static_cast<uint32_t>(shape.properties.size())});
  AddCounts(shape, &ValueShape::property_count, possible, schema.property_count, rest);
  for (const bool required : {true, false}) {
    for (const ValueShape::Property& property : shape.properties) {
      if (property.required == required) AddByValue(shape, property, schema, rest);
    }
  }
  const bool is_closed = std::ranges::any_of(shape.schemas, [](const Schema* own) {
    return own->additional_properties != nullptr && own->additional_properties->types == 0 &&
           own->pattern_properties.empty();
  });
  for (const Schema::Named& each : schema.properties) {
    if (rest.whole) return;
    normalizer_.document().budget().Spend(1 + shape.properties.size() / 16);
    if (std::ranges::count(shape.properties, each.first, &ValueShape::Property::key) != 0) continue;
    AddByValue(shape, PropertyOf(shape, each.first), schema, rest);
    rest.inexact |= !is_closed;
  }
  // No shape can ask for a key that neither schema names.
  rest.inexact |= schema.property_names != nullptr || !schema.pattern_properties.empty() ||
                  (!is_closed && schema.additional_properties != nullptr);
}

}  // namespace sluice
