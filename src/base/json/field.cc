#include "base/json/field.h"

#include <charconv>
#include <cmath>
#include <cstdlib>

#include "base/error.h"

namespace sluice {

Field Field::operator[](std::string_view key) const {
  return {Optional(Json::Type::kObject)[key],
          fmt::format("{}{}{}", path_, path_.empty() ? "" : ".", key)};
}

std::vector<Field> Field::Items() const {
  std::vector<Field> items;
  for (const Json& item : Optional(Json::Type::kArray).items()) {
    items.emplace_back(item, fmt::format("{}[{}]", path_, items.size()));
  }
  return items;
}

const Json& Field::Required(Json::Type type) const {
  if (!Is(type)) Reject(fmt::format("a JSON {}", JsonTypeName(type)));
  return value_;
}

double Field::Number() const {
  return std::strtod(Required(Json::Type::kNumber).text().c_str(), nullptr);
}

int64_t Field::Integer(int64_t least, int64_t most) const {
  const std::string& text = Required(Json::Type::kNumber).text();
  int64_t integer = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), integer);
  bool whole = error == std::errc() && end == text.data() + text.size();
  if (const double number = Number();
      !whole && std::abs(number) < 0x1p53 && number == std::floor(number)) {
    integer = static_cast<int64_t>(number);
    whole = true;
  }
  if (whole && integer >= least && integer <= most) return integer;
  Reject(most == INT64_MAX && least != INT64_MIN
             ? fmt::format("a whole number of at least {}", least)
             : fmt::format("a whole number from {} to {}", least, most));
}

void Field::Reject(std::string_view expected) const {
  Fail(ErrorKind::kInput, "{} must be {}, but {}.", path_.empty() ? "The request" : path_, expected,
       Found());
}

std::string Field::Found() const {
  constexpr size_t kMaxQuotedBytes = 60;
  if (!given()) return "is missing";
  if (value_.text().size() <= kMaxQuotedBytes) {
    if (Is(Json::Type::kString)) return "is " + QuoteJson(value_.text());
    if (Is(Json::Type::kNumber)) return "is " + value_.text();
  }
  if (Is(Json::Type::kArray) && value_.items().empty()) return "is an empty array";
  return fmt::format("is a JSON {}", JsonTypeName(value_.type()));
}

}  // namespace sluice
