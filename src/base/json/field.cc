#include "base/json/field.h"

#include <cmath>

#include "base/numbers.h"
#include "base/refusal.h"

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

int64_t Field::Integer(int64_t min, int64_t max) const {
  std::optional<int64_t> integer = ParseInteger<int64_t>(Required(Json::Type::kNumber).text());
  if (!integer && std::abs(Number()) < 0x1p53 && Number() == std::floor(Number()))
    integer = static_cast<int64_t>(Number());
  if (integer && *integer >= min && *integer <= max) return *integer;
  Reject(max == INT64_MAX && min != INT64_MIN
             ? fmt::format("a whole number of at least {}", min)
             : fmt::format("a whole number from {} to {}", min, max));
}

void Field::Reject(std::string_view expected) const {
  const std::string rule =
      fmt::format("{} must be {}", path_.empty() ? "The request" : path_, expected);
  throw Refusal(fmt::format("{}, but {}.", rule, Found()), rule + '.');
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
