// Checks a given value against a schema, which decides what remains of an enum beside other
// keywords. A keyword that cannot be enforced never removes a value.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "text/grammar/schema/document.h"

namespace sluice {

// Returns a text that is the same for two values exactly if JSON Schema calls them equal.
std::string ValueKey(const Json& value);

class SchemaValidator {
 public:
  explicit SchemaValidator(SchemaDocument& document) : document_(document) {}

  // Whether `value` fits `schema` for every validator if `reading` is narrow, or else for some.
  bool Fits(const Json& value, const Schema* schema, Reading reading);
  // The same, without the schemas that `schema` applies to the value as a whole.
  bool FitsOwnKeywords(const Json& value, const Schema& schema, Reading reading);

  // Returns the subschemas that `schema` has for the value of `key`: with a narrow reading all that
  // may apply, and with a wide one those that surely do.
  std::vector<const Schema*> SchemasOfKey(const Schema& schema, std::string_view key,
                                          Reading reading);

 private:
  bool FitsAlternatives(const Json& value, const Schema::Alternatives& each, Reading reading);
  bool FitsString(std::string_view text, const Schema& schema, Reading reading);
  bool FitsArray(const Json& array, const Schema& schema, Reading reading);
  bool FitsObject(const Json& object, const Schema& schema, Reading reading);

  SchemaDocument& document_;
  size_t depth_ = 0;
};

}  // namespace sluice
