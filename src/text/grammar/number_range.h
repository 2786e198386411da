#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "text/grammar/grammar.h"

namespace sluice {

// A number in plain digits.
struct Bound {
  bool negative = false;
  std::string whole;     // No leading zeros, or "0".
  std::string fraction;  // No trailing zeros.
  bool exclusive = false;

  // From a JSON number, as a reader that uses doubles takes it. Absent past their range.
  static std::optional<Bound> Of(std::string_view literal, bool exclusive);
  // By value alone: negative, zero or positive.
  int Compare(const Bound& other) const;
};

// The numbers between two bounds, without an exponent. Those with a fraction have at most 15
// digits, so that no reader rounds one onto a bound.
Grammar::Id NumberRange(Grammar& grammar, const std::optional<Bound>& min,
                        const std::optional<Bound>& max, bool whole_only, Grammar::Id next);

}  // namespace sluice
