#include "text/grammar/schema/validator.h"

#include <algorithm>
#include <set>

#include <fmt/ranges.h>

#include "base/refusal.h"

namespace sluice {
namespace {

constexpr size_t kMaxValidationDepth = 400;

bool FitsNumber(const Json& value, const Schema& schema) {
  const Bound number = Bound::OfValue(value.text());
  return schema.range.Contains(number) && (!schema.divisor || schema.divisor->Divides(number));
}

}  // namespace

std::string ValueKey(const Json& value) {
  if (value.type() == Json::Type::kNumber) return Bound::OfValue(value.text()).Text();
  if ((TypeOf(value) & (kArrayType | kObjectType)) == 0) return PrintJson(value);
  std::vector<std::string> parts;
  for (const Json::Member& member : value.members())
    parts.push_back(QuoteJson(member.key) + ValueKey(member.value));
  std::ranges::sort(parts);
  for (const Json& item : value.items()) parts.push_back(ValueKey(item));
  return fmt::format("{}({})", JsonTypeName(value.type()), fmt::join(parts, ","));
}

bool SchemaValidator::Fits(const Json& value, const Schema* schema, Reading reading) {
  if (schema == nullptr) return true;
  if (schema->incomplete && reading == Reading::kWide) return false;
  if (++depth_ > kMaxValidationDepth) {
    RefuseInput("a value of enum or const passes through over {} nested schemas.",
                kMaxValidationDepth);
  }
  const auto fits = [&](const Schema* part) { return Fits(value, part, reading); };
  const auto fits_one = [&](const auto& each) { return FitsAlternatives(value, each, reading); };
  const bool result =
      FitsOwnKeywords(value, *schema, reading) && std::ranges::all_of(schema->all_of, fits) &&
      (reading == Reading::kWide || std::ranges::all_of(schema->foreign, fits)) &&
      std::ranges::all_of(schema->alternatives, fits_one) &&
      (schema->negated == nullptr || !Fits(value, schema->negated, Opposite(reading)));
  --depth_;
  return result;
}

bool SchemaValidator::FitsAlternatives(const Json& value, const Schema::Alternatives& each,
                                       Reading reading) {
  const auto fits = [&](const Schema* option) { return Fits(value, option, reading); };
  const auto rivals = [&](const Schema* option) { return Fits(value, option, Opposite(reading)); };
  return std::ranges::any_of(each.options, fits) &&
         (!each.exclusive() || std::ranges::count_if(each.options, rivals) <= 1);
}

bool SchemaValidator::FitsOwnKeywords(const Json& value, const Schema& schema, Reading reading) {
  document_.budget().Spend(2 + value.text().size() / 16);
  const Types type = TypeOf(value);
  if ((type & schema.types) == 0) return false;
  if (schema.literals) {
    const std::string key = ValueKey(value);
    document_.budget().Spend(key.size() / 8);
    if (!schema.literal_keys.contains(key)) return false;
  }
  if ((type & kNumberTypes) != 0) return FitsNumber(value, schema);
  if (type == kStringType) return FitsString(value.text(), schema, reading);
  if (type == kArrayType) return FitsArray(value, schema, reading);
  return type != kObjectType || FitsObject(value, schema, reading);
}

bool SchemaValidator::FitsString(std::string_view text, const Schema& schema, Reading reading) {
  const bool narrow = reading == Reading::kNarrow;
  const auto matches = [&](std::string_view keyword, std::string_view pattern) {
    const Automaton* automaton = document_.Pattern(schema, keyword, pattern, reading);
    return automaton == nullptr ? narrow : automaton->Matches(text);
  };
  const size_t length = std::ranges::count_if(text, [](char c) { return (c & 0xC0) != 0x80; });
  if (!schema.length.Contains(length)) return false;
  if (schema.pattern && !matches("pattern", *schema.pattern)) return false;
  if (schema.format == nullptr) return true;
  return narrow ? length <= schema.format->max_length && matches("format", schema.format->narrow)
                : matches("format", schema.format->wide);
}

bool SchemaValidator::FitsArray(const Json& array, const Schema& schema, Reading reading) {
  const std::vector<Json>& items = array.items();
  if (!schema.item_count.Contains(items.size())) return false;
  std::set<std::string> keys;
  for (size_t i = 0; i < items.size(); ++i) {
    const std::string key = schema.unique_items ? ValueKey(items[i]) : "";
    document_.budget().Spend(1 + key.size() / 8);
    if (schema.unique_items && !keys.insert(key).second) return false;
    if (!Fits(items[i], schema.Item(i), reading)) return false;
  }
  return true;
}

bool SchemaValidator::FitsObject(const Json& object, const Schema& schema, Reading reading) {
  const std::vector<Json::Member>& members = object.members();
  const auto has = [&](std::string_view key) {
    document_.budget().Spend(1 + members.size() / 16);
    return std::ranges::count(members, key, &Json::Member::key) != 0;
  };
  const auto fits = [&](const Json::Member& member) {
    for (const Schema* part : SchemasOfKey(schema, member.key, reading)) {
      if (!Fits(member.value, part, reading)) return false;
    }
    return Fits(Json::String(member.key), schema.property_names, reading);
  };
  return schema.property_count.Contains(members.size()) &&
         std::ranges::all_of(schema.required, has) && std::ranges::none_of(schema.forbidden, has) &&
         std::ranges::all_of(members, fits);
}

std::vector<const Schema*> SchemaValidator::SchemasOfKey(const Schema& schema, std::string_view key,
                                                         Reading reading) {
  document_.budget().Spend((1 + schema.pattern_properties.size()) * (1 + key.size() / 32));
  std::vector<const Schema*> schemas;
  const auto named = schema.properties_by_key.find(key);
  bool additional = named == schema.properties_by_key.end();
  if (!additional) schemas.push_back(named->second);
  for (const Schema::Named& each : schema.pattern_properties) {
    const Automaton* own = document_.Pattern(schema, "patternProperties", each.first, reading);
    const Automaton* opposite =
        document_.Pattern(schema, "patternProperties", each.first, Opposite(reading));
    if (opposite != nullptr && opposite->Matches(key)) schemas.push_back(each.second);
    if (own == nullptr || own->Matches(key)) additional = false;
  }
  if (additional && schema.additional_properties != nullptr)
    schemas.push_back(schema.additional_properties);
  return schemas;
}

}  // namespace sluice
