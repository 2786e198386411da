// Checked access to parsed JSON. A Field is a value together with the path that errors call it by,
// such as messages[0].role. Null counts as absent. Every fault throws kInput. The Json must outlive
// the Field.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/json/json.h"

namespace sluice {

class Field {
 public:
  Field(const Json& value, std::string path) : value_(value), path_(std::move(path)) {}

  const Json& value() const { return value_; }
  const std::string& path() const { return path_; }
  bool given() const { return !value_.is_null(); }
  bool Is(Json::Type type) const { return value_.type() == type; }

  // The next five methods treat an absent value as empty, and throw if it has another type.
  Field operator[](std::string_view key) const;
  const std::string& String() const { return Optional(Json::Type::kString).text(); }
  bool IsTrue() const { return Optional(Json::Type::kBoolean).is_true(); }
  bool IsFalse() const { return given() && !IsTrue(); }
  std::vector<Field> Items() const;

  // The next three methods also throw if the value is absent.
  const Json& Required(Json::Type type) const;
  double Number() const { return *Required(Json::Type::kNumber).number(); }
  // Accepts a whole number from `min` to `max` in any spelling, such as 3.0.
  int64_t Integer(int64_t min, int64_t max) const;

  // Throws "PATH must be `expected`, but is ...". A log may show the path and `expected`, so
  // neither may hold a user's text.
  [[noreturn]] void Reject(std::string_view expected) const;

 private:
  const Json& Optional(Json::Type type) const { return given() ? Required(type) : value_; }
  std::string Found() const;

  const Json& value_;
  std::string path_;
};

}  // namespace sluice
