#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/json/json.h"

namespace sluice {

// A set of JSON Schema's types.
using Types = uint8_t;
inline constexpr Types kNullType = 1, kBooleanType = 2, kIntegerType = 4, kFractionType = 8,
                       kStringType = 16, kArrayType = 32, kObjectType = 64;
inline constexpr Types kNumberTypes = kIntegerType | kFractionType, kAllTypes = 127;

Types TypeOf(const Json& value);

// A place in a JSON Schema, which reads its keywords. Every fault throws kInput with that place.
// docs/requests.md lists the subset.
class Schema {
 public:
  // `name` is what errors call it. One that is not strict overlooks keywords outside the subset.
  // `root` must outlive it.
  Schema(const Json& root, std::string name, bool strict)
      : root_(&root), value_(&root), path_(std::move(name)), strict_(strict) {}

  const Json& value() const { return *value_; }
  bool strict() const { return strict_; }
  bool Has(std::string_view keyword) const;
  // An absent schema allows anything, as `true` does.
  Schema operator[](std::string_view key) const;
  std::vector<Schema> Items(std::string_view keyword) const;
  bool allows_nothing() const {
    return value_->type() == Json::Type::kBoolean && !value_->is_true();
  }

  // Refuses keywords outside the subset, and those that it cannot join.
  void Check() const;
  // Those that `type` names; without it, those that its keywords speak of, or all.
  Types types() const;
  // "$ref", "anyOf", "oneOf", "allOf", "const", "enum", or empty.
  std::string_view leading_keyword() const;
  Schema Referred() const;
  // Of `const` or `enum`.
  std::vector<const Json*> Literals() const;
  std::optional<uint32_t> Count(std::string_view keyword) const;
  // Those of `properties` in order, then further required ones.
  struct Property;
  std::vector<Property> Properties() const;
  // Whether keys beside those are to be offered.
  bool open_ended() const;
  // Whether it is evident that no value fits both.
  bool Excludes(const Schema& other) const;

  const Json& Expect(std::string_view keyword, Json::Type type) const;
  [[noreturn]] void Refuse(std::string_view reason) const;

 private:
  Schema At(const Json& value, std::string_view step) const;
  // After references.
  Schema Resolved() const;
  // Unlike types(), it guesses nothing.
  Types PossibleTypes() const;
  bool ExcludesByLiterals(const Schema& other) const;

  const Json* root_;
  const Json* value_;
  std::string path_;
  bool strict_;
};

struct Schema::Property {
  std::string_view key;
  Schema schema;
  bool required;
};

}  // namespace sluice
