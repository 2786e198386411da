// The numbers of a schema in plain decimal digits, in which they are compared with an answer's.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace sluice {

// A bound of a range.
struct Bound {
  bool negative = false;
  std::string whole;     // No leading zeros, or "0".
  std::string fraction;  // No trailing zeros.
  bool exclusive = false;

  // Reads the JSON number `literal` as a reader that uses doubles would. Returns nothing beyond a
  // double's range.
  static std::optional<Bound> Of(std::string_view literal, bool exclusive = false);
  // The same for a literal that is not too large. One that is too small for a double is zero.
  static Bound OfValue(std::string_view literal, bool exclusive = false) {
    return Of(literal, exclusive).value_or(Bound{.whole = "0", .exclusive = exclusive});
  }
  // Compares the values alone, and returns a negative number, zero or a positive one.
  int Compare(const Bound& other) const;
  std::string Text() const;
};

struct NumberRange {
  std::optional<Bound> min, max;

  // Narrows this range to the part that is also in `other`.
  void Intersect(const NumberRange& other);
  bool empty() const;
  bool Contains(const Bound& number) const;
};

// The value of multipleOf, which is `digits` times ten to the power of `exponent`.
struct Divisor {
  uint32_t digits = 1;  // It does not end in a zero.
  int exponent = 0;

  // Returns nothing unless `number` is positive, and has at most nine significant digits.
  static std::optional<Divisor> Of(const Bound& number);
  bool Divides(const Bound& number) const;
};

}  // namespace sluice
