#include "text/chat/calls/tool_types.h"

#include <cmath>

namespace sluice {

Types TypeOf(const Json& value) {
  if (value.type() == Json::Type::kNumber) {
    const double number = *value.number();
    return std::isfinite(number) && number == std::floor(number) ? kIntegerType : kFractionType;
  }
  constexpr Types kByJsonType[] = {kNullType,   kBooleanType, 0,
                                   kStringType, kArrayType,   kObjectType};
  return kByJsonType[static_cast<size_t>(value.type())];
}

Types ParameterTypes::Of(std::string_view key) const {
  const auto found = named.find(key);
  return found == named.end() ? others : found->second;
}

Types ToolTypes::Of(std::string_view tool, std::string_view key) const {
  const auto found = tools.find(tool);
  return found == tools.end() ? kAllTypes : found->second.Of(key);
}

size_t ToolTypes::bytes() const {
  constexpr size_t kMapNodeBytes = 160;
  size_t sum = 0;
  for (const auto& [name, parameters] : tools) {
    sum += kMapNodeBytes + name.size();
    for (const auto& entry : parameters.named) sum += kMapNodeBytes + entry.first.size();
  }
  return sum;
}

}  // namespace sluice
