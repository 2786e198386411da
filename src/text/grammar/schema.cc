#include "text/grammar/schema.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <map>
#include <set>
#include <span>

#include "base/error.h"

namespace sluice {
namespace {

constexpr std::string_view kAnnotations[] = {
    "$comment",    "$defs",         "$id",      "$schema",  "default",  "definitions", "deprecated",
    "description", "discriminator", "examples", "nullable", "readOnly", "title",       "writeOnly"};
constexpr std::string_view kLeadingKeywords[] = {"$ref",  "anyOf", "oneOf",
                                                 "allOf", "const", "enum"};
constexpr size_t kMaxChainedReferences = 32;

// Returns the types that `keyword` constrains.
Types TypesOfKeyword(std::string_view keyword) {
  static const std::pair<Types, std::vector<std::string_view>> table[] = {
      {kNumberTypes, {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"}},
      {kStringType, {"minLength", "maxLength", "format"}},
      {kArrayType, {"items", "prefixItems", "minItems", "maxItems"}},
      {kObjectType, {"properties", "required", "additionalProperties"}}};
  for (const auto& [types, keywords] : table) {
    if (std::ranges::count(keywords, keyword) != 0) return types;
  }
  return 0;
}

std::optional<double> FiniteValue(const Json& value) {
  const std::optional<double> number = value.number();
  return number && std::isinf(*number) ? std::nullopt : number;
}

// Decodes one step of a JSON pointer within a URI.
std::string UnescapeStep(std::string_view step) {
  std::string key;
  for (size_t i = 0; i < step.size(); ++i) {
    const std::string_view rest = step.substr(i);
    uint8_t byte = 0;
    if (rest.starts_with("~0") || rest.starts_with("~1")) {
      key += step[++i] == '0' ? '~' : '/';
    } else if (rest.size() >= 3 && rest[0] == '%' &&
               std::from_chars(&rest[1], &rest[2] + 1, byte, 16).ptr == &rest[2] + 1) {
      key += static_cast<char>(byte);
      i += 2;
    } else {
      key += rest[0];
    }
  }
  return key;
}

}  // namespace

Schema Schema::At(const Json& value, std::string_view step) const {
  Schema inner = *this;
  inner.value_ = &value;
  inner.path_.append(step);
  return inner;
}

bool Schema::Has(std::string_view keyword) const {
  return std::ranges::count(value_->members(), keyword, &Json::Member::key) != 0;
}

Schema Schema::operator[](std::string_view key) const {
  return At((*value_)[key], fmt::format(".{}", key));
}

std::vector<Schema> Schema::Items(std::string_view keyword) const {
  std::vector<Schema> items;
  for (const Json& item : Expect(keyword, Json::Type::kArray).items()) {
    items.push_back(At(item, fmt::format(".{}[{}]", keyword, items.size())));
  }
  return items;
}

const Json& Schema::Expect(std::string_view keyword, Json::Type type) const {
  const Json& value = (*value_)[keyword];
  if (Has(keyword) && value.type() != type)
    Refuse(fmt::format("{} must be a JSON {}", keyword, JsonTypeName(type)));
  return value;
}

void Schema::Refuse(std::string_view reason) const {
  Fail(ErrorKind::kInput, "{}: {}.", path_, reason);
}

std::string_view Schema::leading_keyword() const {
  const auto* found =
      std::ranges::find_if(kLeadingKeywords, [&](auto keyword) { return Has(keyword); });
  return found == std::end(kLeadingKeywords) ? "" : *found;
}

void Schema::Check() const {
  if (TypeOf(*value_) & ~(kObjectType | kBooleanType | kNullType))
    Refuse("a schema must be an object or a boolean");
  if (!strict_) return;
  const std::string_view leading = leading_keyword();
  for (const auto& [key, value] : value_->members()) {
    if (key == "$id" && value_ != root_) Refuse("the keyword $id is supported only at the top");
    const bool idle = key.starts_with("x-") || (key == "uniqueItems" && value.text() == "false") ||
                      (key == "propertyNames" && PrintJson(value) == R"({"type":"string"})");
    if (idle || key == "type" || key == leading || std::ranges::count(kAnnotations, key) != 0)
      continue;
    if (TypesOfKeyword(key) == 0 && std::ranges::count(kLeadingKeywords, key) == 0) {
      Refuse(fmt::format("the keyword {} is not supported", QuoteJson(key)));
    }
    if (!leading.empty() && !(leading == "const" && key == "enum")) {
      Refuse(fmt::format("the keyword {} is not supported beside {}", QuoteJson(key), leading));
    }
  }
}

Types Schema::types() const {
  static const std::map<std::string_view, Types> kNamed = {
      {"null", kNullType},      {"boolean", kBooleanType}, {"integer", kIntegerType},
      {"number", kNumberTypes}, {"string", kStringType},   {"array", kArrayType},
      {"object", kObjectType}};
  Types types = 0;
  if (!Has("type")) {
    for (const Json::Member& member : value_->members()) types |= TypesOfKeyword(member.key);
    return types != 0 ? types : kAllTypes;
  }
  const Json& type = (*value_)["type"];
  for (const Json& name :
       type.type() == Json::Type::kArray ? std::span(type.items()) : std::span(&type, 1)) {
    const auto named = kNamed.find(name.text());
    if (named == kNamed.end()) Refuse(fmt::format("{} is not a type", PrintJson(name)));
    types |= named->second;
  }
  return types;
}

Schema Schema::Referred() const {
  const std::string& reference = Expect("$ref", Json::Type::kString).text();
  if (reference != "#" && !reference.starts_with("#/")) {
    Refuse(fmt::format("$ref must begin with #/, but is {}", QuoteJson(reference)));
  }
  Schema target = At(*root_, "");
  target.path_ = reference;
  for (size_t at = 1, end = 0; at < reference.size(); at = end) {
    end = std::min(reference.find('/', at + 1), reference.size());
    const std::string key = UnescapeStep(std::string_view(reference).substr(at + 1, end - at - 1));
    const std::vector<Json>& items = target.value_->items();
    size_t index = SIZE_MAX;
    std::from_chars(key.data(), key.data() + key.size(), index);
    target.value_ = index < items.size() ? &items[index] : &(*target.value_)[key];
    if (target.value_->is_null())
      Refuse(fmt::format("$ref {} leads nowhere", QuoteJson(reference)));
  }
  return target;
}

std::vector<const Json*> Schema::Literals() const {
  std::vector<const Json*> literals;
  for (const Json& item : Expect("enum", Json::Type::kArray).items()) literals.push_back(&item);
  if (!Has("const")) return literals;
  const Json& only = (*value_)["const"];
  const auto same = [&](const Json* item) { return PrintJson(*item) == PrintJson(only); };
  if (Has("enum") && std::ranges::none_of(literals, same)) return {};
  return {&only};
}

std::optional<uint32_t> Schema::Count(std::string_view keyword) const {
  if (!Has(keyword)) return std::nullopt;
  const double count = FiniteValue((*value_)[keyword]).value_or(-1);
  if (count < 0 || count != std::floor(count))
    Refuse(fmt::format("{} must be a whole number from 0", keyword));
  return static_cast<uint32_t>(std::min<double>(count, INT32_MAX));
}

std::vector<Schema::Property> Schema::Properties() const {
  std::set<std::string_view> required;
  const std::vector<Json>& names = Expect("required", Json::Type::kArray).items();
  for (const Json& name : names) {
    if (name.type() != Json::Type::kString) Refuse("required must be an array of strings");
    required.insert(name.text());
  }
  std::vector<Property> properties;
  for (const auto& [key, value] : Expect("properties", Json::Type::kObject).members()) {
    properties.push_back({key, At(value, ".properties." + key), required.erase(key) != 0});
  }
  for (const Json& name : names) {
    if (required.erase(name.text()) != 0)
      properties.push_back({name.text(), (*this)["additionalProperties"], true});
  }
  return properties;
}

bool Schema::open_ended() const {
  return Has("additionalProperties") ? !(*this)["additionalProperties"].allows_nothing()
                                     : !Has("properties");
}

Schema Schema::Resolved() const {
  Schema schema = *this;
  for (size_t i = 0; i < kMaxChainedReferences && schema.Has("$ref"); ++i)
    schema = schema.Referred();
  return schema;
}

Types Schema::PossibleTypes() const {
  Types possible = Has("type") ? types() : kAllTypes;
  if (Has("const") || Has("enum")) {
    Types listed = 0;
    for (const Json* literal : Literals()) listed |= TypeOf(*literal);
    possible &= listed;
  }
  return possible;
}

bool Schema::ExcludesByLiterals(const Schema& other) const {
  // Numbers have many spellings, so they are compared by value. Arrays and objects may hold
  // numbers, so they are not compared at all.
  std::set<std::string> seen;
  for (const Schema* each : {this, &other}) {
    if (!each->Has("const") && !each->Has("enum")) return false;
    for (const Json* literal : each->Literals()) {
      if (TypeOf(*literal) & (kArrayType | kObjectType)) return false;
      const std::optional<double> number = FiniteValue(*literal);
      if (!seen.insert(number ? fmt::format("{}", *number + 0.0) : PrintJson(*literal)).second)
        return false;
    }
  }
  return true;
}

bool Schema::Excludes(const Schema& other) const {
  const Schema a = Resolved(), b = other.Resolved();
  const Types common = a.PossibleTypes() & b.PossibleTypes();
  if (common == 0 || a.ExcludesByLiterals(b)) return true;
  if (common != kObjectType) return false;
  return std::ranges::any_of(a.Properties(), [&](const Property& tag) {
    return tag.required &&
           tag.schema.Resolved().ExcludesByLiterals(b["properties"][tag.key].Resolved());
  });
}

}  // namespace sluice
