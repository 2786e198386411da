// Compiles the minimum and maximum of a JSON Schema into a grammar of digits.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "text/grammar/grammar.h"

namespace sluice {

// A bound of a range, as a number in plain digits.
struct Bound {
  bool negative = false;
  std::string whole;     // No leading zeros, or "0".
  std::string fraction;  // No trailing zeros.
  bool exclusive = false;

  // Reads the JSON number `literal` as a reader that uses doubles would. Returns nothing beyond a
  // double's range.
  static std::optional<Bound> Of(std::string_view literal, bool exclusive);
  // Compares the values alone, and returns a negative number, zero or a positive one.
  int Compare(const Bound& other) const;
};

// Matches the numbers between `min` and `max`, without an exponent. Those with a fraction have at
// most 15 digits, so that no reader rounds one onto a bound.
Grammar::Id NumberRange(Grammar& grammar, const std::optional<Bound>& min,
                        const std::optional<Bound>& max, bool whole_only, Grammar::Id next);

}  // namespace sluice
