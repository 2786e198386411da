// The types that a request's tools allow for their arguments. Some formats write the string "1" and
// the number 1 alike, so their parsers need these to tell the two apart.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <string_view>

#include "base/json/json.h"

namespace sluice {

// A set of JSON Schema's types.
using Types = uint8_t;
inline constexpr Types kNullType = 1, kBooleanType = 2, kIntegerType = 4, kFractionType = 8,
                       kStringType = 16, kArrayType = 32, kObjectType = 64;
inline constexpr Types kNumberTypes = kIntegerType | kFractionType, kAllTypes = 127;

Types TypeOf(const Json& value);

// Whether an argument with `types` is a string unless it is null. Such a string never has quotes.
// Where further types are allowed, a string may have them, so that it is not taken for one of
// those.
constexpr bool IsBareString(Types types) {
  return (types | kNullType) == (kStringType | kNullType);
}

struct ParameterTypes {
  Types Of(std::string_view key) const;

  std::map<std::string, Types, std::less<>> named;
  Types others = kAllTypes;  // The types of an argument that the schema does not name.
};

// Plain data, which any number of threads may read.
struct ToolTypes {
  // Returns all types for a tool that is not known.
  Types Of(std::string_view tool, std::string_view key) const;
  size_t bytes() const;

  std::map<std::string, ParameterTypes, std::less<>> tools;
};

}  // namespace sluice
