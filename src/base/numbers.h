// Reads numbers from text, in the same way under every locale. The whole text must be the number.
#pragma once

#include <charconv>
#include <optional>
#include <string>
#include <string_view>

namespace sluice {

// Takes the forms that strtod takes. Beyond a double's range the result is zero or infinite.
std::optional<double> ParseDouble(const std::string& text);

// Returns nothing if `digits` are not an integer, or if T cannot hold it.
template <typename T>
std::optional<T> ParseInteger(std::string_view digits, int base = 10) {
  T value = 0;
  const auto [end, error] =
      std::from_chars(digits.data(), digits.data() + digits.size(), value, base);
  if (error != std::errc() || end != digits.data() + digits.size()) return std::nullopt;
  return value;
}

}  // namespace sluice
