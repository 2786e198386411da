#include "text/grammar/schema/normalizer.h"

#include <algorithm>
#include <iterator>
#include <set>

namespace sluice {
namespace {

// A subtraction asks for the shapes of properties, which may need subtractions of their own.
constexpr size_t kMaxNestedSets = 24;

// Returns the schema that `schema` stands for if it is a bare reference, or null if it is empty.
const Schema* WithoutReferences(const Schema* schema) {
  while (schema != nullptr && schema->keyword_count == 1 && schema->all_of.size() == 1)
    schema = schema->all_of[0];
  return schema == nullptr || schema->keyword_count == 0 ? nullptr : schema;
}

// Whether the enum and const that `schemas` have for `key` leave it no value.
bool ConstantsClash(const std::vector<const Schema*>& schemas, std::string_view key,
                    Budget& budget) {
  budget.Spend(1 + schemas.size() / 8);
  std::vector<const Schema*> tags;
  for (const Schema* schema : schemas) {
    const auto found = schema->properties_by_key.find(key);
    if (found == schema->properties_by_key.end()) continue;
    const Schema* tag = WithoutReferences(found->second);
    if (tag != nullptr && tag->literals) tags.push_back(tag);
  }
  if (tags.size() < 2) return false;
  const Schema* fewest = *std::ranges::min_element(
      tags, {}, [](const Schema* tag) { return tag->literal_keys.size(); });
  budget.Spend(fewest->literal_keys.size() * tags.size() / 8);
  return std::ranges::none_of(fewest->literal_keys, [&](const std::string& value) {
    return std::ranges::all_of(
        tags, [&](const Schema* tag) { return tag->literal_keys.contains(value); });
  });
}

}  // namespace

Normalizer::Normalizer(SchemaDocument& document)
    : document_(document),
      budget_(document.budget()),
      validator_(document),
      anything_(SetOf({})),
      nothing_(SetOfShapes({})) {}

ValueSet* Normalizer::SetOf(const std::vector<const Schema*>& schemas) {
  budget_.Spend(1 + schemas.size() * (1 + schemas.size() / 32));
  std::vector<const Schema*> distinct;
  for (const Schema* schema : schemas) {
    schema = WithoutReferences(schema);
    if (schema != nullptr && schema->types == 0) return nothing_;
    if (schema != nullptr && std::ranges::count(distinct, schema) == 0) distinct.push_back(schema);
  }
  const auto [entry, added] = sets_by_schemas_.try_emplace(distinct);
  if (added) {
    budget_.Take(sizeof(ValueSet) + 128 + 2 * distinct.size() * sizeof(void*));
    entry->second = &sets_.emplace_back(ValueSet{.schemas = std::move(distinct)});
  }
  return entry->second;
}

ValueSet* Normalizer::SetOfShapes(std::vector<ValueShape> shapes) {
  budget_.Take(sizeof(ValueSet));
  return &sets_.emplace_back(ValueSet{.shapes = std::move(shapes)});
}

bool Normalizer::CanNormalize(const ValueSet* set) const {
  return set->shapes || (!set->in_progress && depth_ < kMaxNestedSets);
}

const std::vector<ValueShape>& Normalizer::Shapes(ValueSet* set) {
  if (set->shapes) return *set->shapes;
  set->in_progress = true;
  ++depth_;
  std::vector<Branch> branches(1);
  for (const Schema* schema : set->schemas) Expand(*schema, branches);
  std::vector<ValueShape> all;
  for (const Branch& branch : branches) {
    std::vector<ValueShape> shapes = {Merge(branch)};
    budget_.Take(2 * shapes[0].bytes());
    if (shapes[0].types == 0) continue;
    for (const Exclusion& exclusion : branch.exclusions) Exclude(exclusion, shapes);
    std::ranges::move(shapes, std::back_inserter(all));
  }
  --depth_;
  return set->shapes.emplace(std::move(all));
}

Types Normalizer::TypesOf(ValueSet* set) {
  Types types = 0;
  for (const ValueShape& shape : Shapes(set)) types |= shape.types;
  return types;
}

bool Normalizer::MayOverlap(ValueSet* first, ValueSet* second) {
  const auto overlap = [&](const ValueShape& a, const ValueShape& b) {
    budget_.Spend(1);
    if ((a.types & b.types) == 0) return false;
    if (!a.literals || !b.literals) return true;
    budget_.Spend(a.literals->size() + b.literals->size());
    std::set<std::string> keys;
    for (const Json* literal : *a.literals) keys.insert(ValueKey(*literal));
    return std::ranges::any_of(*b.literals,
                               [&](const Json* each) { return keys.contains(ValueKey(*each)); });
  };
  budget_.Spend(1);
  return first == second || std::ranges::any_of(Shapes(first), [&](const ValueShape& a) {
           return std::ranges::any_of(Shapes(second),
                                      [&](const ValueShape& b) { return overlap(a, b); });
         });
}

void Normalizer::Expand(const Schema& schema, std::vector<Branch>& branches) {
  for (Branch& branch : branches) {
    budget_.Spend(1 + branch.schemas.size() / 16);
    branch.types &= schema.types;
  }
  std::erase_if(branches, [](const Branch& branch) { return branch.types == 0; });
  const auto has_it = [&](const Branch& branch) {
    return std::ranges::count(branch.schemas, &schema) != 0;
  };
  if (std::ranges::all_of(branches, has_it)) return;
  // The properties of a base come before those of the schema that extends it.
  enclosing_.push_back(&schema);
  for (const Schema* part : schema.all_of) Expand(*part, branches);
  enclosing_.pop_back();
  for (Branch& branch : branches) {
    if (has_it(branch)) continue;
    budget_.Take(2 * sizeof(Exclusion));
    branch.schemas.push_back(&schema);
    if (schema.negated != nullptr) branch.exclusions.push_back({&schema, nullptr, 0});
  }
  for (const Schema* part : schema.foreign) Expand(*part, branches);
  for (const Schema::Alternatives& each : schema.alternatives) Choose(schema, each, branches);
}

void Normalizer::Choose(const Schema& owner, const Schema::Alternatives& each,
                        std::vector<Branch>& branches) {
  std::vector<Branch> all;
  const auto too_many = [&] {
    return branches.size() > 1 && all.size() > std::max(kMaxShapes, branches.size());
  };
  for (size_t i = 0; i < each.options.size(); ++i) {
    for (const Branch& branch : branches) {
      budget_.Take(sizeof(Branch) + branch.schemas.size() * sizeof(void*) +
                   (branch.exclusions.size() + 1) * sizeof(Exclusion));
    }
    std::vector<Branch> chosen = branches;
    Expand(*each.options[i], chosen);
    for (Branch& branch : chosen) {
      if (each.exclusive()) branch.exclusions.push_back({&owner, &each, i});
      all.push_back(std::move(branch));
    }
    if (too_many()) std::erase_if(all, [&](const Branch& one) { return HasClashingTags(one); });
    if (too_many()) {
      return document_.CannotEnforce(
          owner, each.keyword,
          fmt::format("together with other alternatives it makes over {} cases", kMaxShapes));
    }
  }
  branches = std::move(all);
}

bool Normalizer::HasClashingTags(const Branch& branch) {
  // A schema that requires keys and has no type is evidently meant for objects too.
  if (branch.types != kObjectType && branch.types != kAllTypes) return false;
  std::vector<const Schema*> schemas = branch.schemas;
  schemas.insert(schemas.end(), enclosing_.begin(), enclosing_.end());
  budget_.Spend(1 + schemas.size() / 16);
  return std::ranges::any_of(schemas, [&](const Schema* schema) {
    return std::ranges::any_of(schema->required, [&](std::string_view key) {
      return ConstantsClash(schemas, key, budget_);
    });
  });
}

void Normalizer::FilterLiterals(ValueShape& shape) {
  const auto objector = [&](const Json* literal, Reading reading) -> const Schema* {
    for (const Schema* schema : shape.schemas) {
      if (!validator_.FitsOwnKeywords(*literal, *schema, reading)) return schema;
    }
    return nullptr;
  };
  std::vector<const Json*> kept, others;
  Types sure = 0;
  for (const Json* literal : *shape.literals) {
    const bool fits = objector(literal, Reading::kNarrow) == nullptr;
    (fits ? kept : others).push_back(literal);
    if (fits) sure |= TypeOf(*literal);
  }
  shape.types = sure;
  // A value that only some validators accept is left out, unless its whole type would go with it.
  for (const Json* literal : others) {
    if ((TypeOf(*literal) & sure) != 0 || objector(literal, Reading::kWide) != nullptr) continue;
    const Schema& schema = *objector(literal, Reading::kNarrow);
    const std::string_view keyword = schema.format != nullptr ? "format" : "enum";
    document_.CannotEnforce(schema, schema.pattern ? "pattern" : keyword,
                            "validators disagree on whether the values of enum or const fit");
    kept.push_back(literal);
    shape.types |= TypeOf(*literal);
  }
  shape.literals = std::move(kept);
}

ValueShape Normalizer::Merge(const Branch& branch) {
  ValueShape shape = {.schemas = branch.schemas, .types = branch.types};
  Types constrained = 0;
  bool has_type = false;
  for (const Schema* schema : shape.schemas) {
    if (schema->literals && (!shape.literals || schema->literals->size() < shape.literals->size()))
      shape.literals = schema->literals;
    constrained |= schema->constrained_types;
    has_type |= schema->has_type;
    shape.range.Intersect(schema->range);
    shape.length.Intersect(schema->length);
    if (const auto& counted = schema->counted_pattern)
      shape.length.Intersect({counted->min, counted->max});
    if (schema->format != nullptr) shape.length.Intersect({.max = schema->format->max_length});
    shape.item_count.Intersect(schema->item_count);
    shape.property_count.Intersect(schema->property_count);
    shape.unique_items |= schema->unique_items;
  }
  if (shape.literals) {
    FilterLiterals(shape);
    return shape;
  }
  // A schema that has `properties` and no `type` is evidently meant for objects.
  if (!has_type && (shape.types & constrained) != 0) shape.types &= constrained;
  if (shape.range.empty()) shape.types &= ~kNumberTypes;
  if (shape.length.empty()) shape.types &= ~kStringType;
  if (shape.item_count.empty()) shape.types &= ~kArrayType;
  if (shape.property_count.empty()) shape.types &= ~kObjectType;
  if ((shape.types & kArrayType) != 0) MergeItems(shape);
  if ((shape.types & kObjectType) != 0) MergeProperties(shape);
  return shape;
}

void Normalizer::MergeItems(ValueShape& shape) {
  size_t count = 0;
  for (const Schema* schema : shape.schemas) count = std::max(count, schema->prefix_items.size());
  for (size_t i = 0; i <= count; ++i) {
    std::vector<const Schema*> schemas;
    schemas.reserve(shape.schemas.size());
    for (const Schema* schema : shape.schemas) schemas.push_back(schema->Item(i));
    (i < count ? shape.prefix_items.emplace_back() : shape.items) = SetOf(schemas);
  }
}

void Normalizer::MergeProperties(ValueShape& shape) {
  std::map<std::string_view, size_t> places;
  const auto property = [&](std::string_view key) -> ValueShape::Property& {
    budget_.Spend(1);
    const auto [place, added] = places.try_emplace(key, shape.properties.size());
    if (added) shape.properties.push_back({key, ValuesOfKey(shape, key), false});
    return shape.properties[place->second];
  };
  bool lists_keys = false, invites_keys = false, forbids_keys = false;
  for (const Schema* schema : shape.schemas) {
    for (const Schema::Named& each : schema->properties) property(each.first);
    const bool has_patterns = !schema->pattern_properties.empty();
    shape.has_pattern_keys |= has_patterns;
    lists_keys |= schema->has_properties || has_patterns;
    if (schema->additional_properties == nullptr) continue;
    (SetOf({schema->additional_properties}) == nothing_ ? forbids_keys : invites_keys) = true;
  }
  for (const Schema* schema : shape.schemas) {
    for (const std::string_view key : schema->required) property(key).required = true;
    for (const std::string_view key : schema->forbidden) property(key).values = nothing_;
  }
  size_t possible = 0;
  for (const ValueShape::Property& each : shape.properties) {
    if (each.values != nothing_) ++possible;
    if (each.values == nothing_ && each.required) shape.types &= ~kObjectType;
  }
  // A model invents keys only where the schema names none, speaks of others, or needs more.
  const bool needs_keys = shape.property_count.min > possible && !shape.has_pattern_keys;
  shape.has_free_keys = !forbids_keys && (!lists_keys || invites_keys || needs_keys);
}

ValueSet* Normalizer::ValuesOfKey(const ValueShape& shape, std::string_view key) {
  std::vector<const Schema*> schemas;
  for (const Schema* schema : shape.schemas) {
    if (schema->property_names != nullptr &&
        !validator_.Fits(Json::String(std::string(key)), schema->property_names, Reading::kNarrow))
      return nothing_;
    for (const Schema* part : validator_.SchemasOfKey(*schema, key, Reading::kNarrow))
      schemas.push_back(part);
  }
  return SetOf(schemas);
}

const Automaton* Normalizer::WithPattern(const Automaton* strings, const Schema& schema,
                                         std::string_view keyword, std::string_view pattern,
                                         Reading reading) {
  const Automaton* own = document_.Pattern(schema, keyword, pattern, reading);
  if (own == nullptr) return strings;
  if (strings == nullptr || own == strings) return own;
  const Automaton*& both = intersections_[{strings, own}];
  const auto intersect = [&] { return strings->Intersection(*own, budget_); };
  if (both == nullptr) both = document_.TryAutomaton(schema, keyword, intersect);
  return both != nullptr ? both : strings;
}

const Automaton* Normalizer::WithFormat(const Automaton* strings, const Schema& schema) {
  const auto has_text = [&](const Automaton* each) {
    return each == nullptr || (!each->empty() && each->states()[0].distance <= schema.length.max);
  };
  const Automaton* narrow =
      WithPattern(strings, schema, "format", schema.format->narrow, Reading::kNarrow);
  if (has_text(narrow) ||
      !has_text(WithPattern(strings, schema, "format", schema.format->wide, Reading::kWide)))
    return narrow;
  // The author reads the format more widely than its RFC does, as with a time that has no zone.
  document_.CannotEnforce(schema, "format", "none of its texts fits the pattern or the length");
  return strings;
}

const Automaton* Normalizer::Strings(const ValueShape& shape) {
  if (shape.strings != nullptr) return shape.strings;
  const Automaton* all = nullptr;
  for (const Schema* schema : shape.schemas) {
    if (!schema->pattern) continue;
    std::string_view pattern = *schema->pattern;
    if (schema->counted_pattern) pattern = schema->counted_pattern->pattern;
    all = WithPattern(all, *schema, "pattern", pattern, Reading::kNarrow);
  }
  // Two formats without a common text are a true contradiction, so only the first may give way.
  bool first = true;
  for (const Schema* schema : shape.schemas) {
    if (schema->format == nullptr) continue;
    all = first ? WithFormat(all, *schema)
                : WithPattern(all, *schema, "format", schema->format->narrow, Reading::kNarrow);
    first = false;
  }
  return all;
}

void Normalizer::Exclude(const Exclusion& exclusion, std::vector<ValueShape>& shapes) {
  const Schema::Alternatives* const among = exclusion.alternatives;
  const auto subtract = [&](const Schema& schema, std::string_view keyword) {
    Subtraction::Rest rest = subtraction_.FromAll(shapes, schema);
    if (rest.whole) return;
    if (rest.shapes.empty() && rest.inexact) {
      return document_.CannotEnforce(
          *exclusion.owner, keyword,
          among != nullptr ? "its schemas overlap in a way that is not supported. Use anyOf"
                           : "what it rules out is not supported");
    }
    shapes = std::move(rest.shapes);
  };
  if (among == nullptr)
    return subtract(*exclusion.owner->negated, exclusion.owner->negating_keyword);
  // A long oneOf is usually a list of constants, which a look-up tells apart.
  std::optional<std::string> constant;
  if (shapes.size() == 1 && shapes[0].literals && shapes[0].literals->size() == 1)
    constant = ValueKey(*shapes[0].literals->front());
  budget_.Spend(among->options.size() / 8);
  for (size_t i = 0; i < among->options.size() && !shapes.empty(); ++i) {
    const Schema& option = *among->options[i];
    const bool differs = constant && option.literals && !option.literal_keys.contains(*constant);
    if (i != exclusion.chosen && !differs) subtract(option, among->keyword);
  }
}

}  // namespace sluice
