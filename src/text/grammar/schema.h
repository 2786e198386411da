// Reads the keywords of a JSON Schema. docs/requests.md lists the subset that Sluice enforces.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/json/json.h"
#include "text/chat/calls/tool_types.h"

namespace sluice {

// A view of one subschema. Every fault throws kInput with the subschema's path.
class Schema {
 public:
  // `name` is what errors call the schema. Without `strict`, keywords outside the subset are
  // ignored. `root` must outlive the view.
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

  // Refuses keywords outside the subset, and combinations of keywords that are not supported.
  void Check() const;
  // Returns the types that `type` names or, without it, those that the other keywords constrain, or
  // else all.
  Types types() const;
  // Returns the first that is present of "$ref", "anyOf", "oneOf", "allOf", "const" and "enum", or
  // an empty string.
  std::string_view leading_keyword() const;
  // Returns the schema that `$ref` points to.
  Schema Referred() const;
  // Returns the values that `const` and `enum` allow.
  std::vector<const Json*> Literals() const;
  std::optional<uint32_t> Count(std::string_view keyword) const;
  struct Property;
  // Returns the entries of `properties` in order, and then any further required keys.
  std::vector<Property> Properties() const;
  // Whether the model may write keys beside those of Properties.
  bool open_ended() const;
  // Whether it is evident that no value fits both this schema and `other`.
  bool Excludes(const Schema& other) const;

  const Json& Expect(std::string_view keyword, Json::Type type) const;
  [[noreturn]] void Refuse(std::string_view reason) const;

 private:
  Schema At(const Json& value, std::string_view step) const;
  // Returns the schema at the end of any chain of references.
  Schema Resolved() const;
  // Returns the types that a valid value can have. Unlike types(), it infers none from other
  // keywords.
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
