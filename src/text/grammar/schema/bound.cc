#include "text/grammar/schema/bound.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <functional>
#include <tuple>
#include <utility>

#include "base/numbers.h"

namespace sluice {
namespace {

// Returns the digits of `number` without zeros at either end, and the power of ten of the last.
std::pair<std::string, int> SignificantDigits(const Bound& number) {
  std::string digits = number.whole + number.fraction;
  int exponent = -static_cast<int>(number.fraction.size());
  for (; digits.ends_with('0'); ++exponent) digits.pop_back();
  return {digits.erase(0, digits.find_first_not_of('0')), exponent};
}

}  // namespace

std::optional<Bound> Bound::Of(std::string_view literal, bool exclusive) {
  const double value = *ParseDouble(std::string(literal));
  const bool vanishes =
      value == 0 && literal.find_first_of("123456789") < literal.find_first_of("eE");
  if (std::isinf(value) || vanishes) return std::nullopt;
  std::array<char, 400> buffer;
  if (literal.find_first_of(".eE") != std::string_view::npos) {
    char* const first = buffer.data();
    char* const last = first + buffer.size();
    // Large doubles are whole, and are compared with integers by their exact value.
    literal = {first, (std::abs(value) >= 1e15 && value == std::floor(value)
                           ? std::to_chars(first, last, value, std::chars_format::fixed, 0)
                           : std::to_chars(first, last, value, std::chars_format::fixed))
                          .ptr};
  }
  if (literal.starts_with('-')) literal.remove_prefix(1);
  const size_t point = std::min(literal.find('.'), literal.size());
  return Bound{value < 0, std::string(literal.substr(0, point)),
               std::string(literal.substr(std::min(point + 1, literal.size()))), exclusive};
}

int Bound::Compare(const Bound& other) const {
  if (negative != other.negative) return negative ? -1 : 1;
  const auto own = std::tuple(whole.size(), whole, fraction);
  const auto others = std::tuple(other.whole.size(), other.whole, other.fraction);
  if (own == others) return 0;
  return std::less()(own, others) == negative ? 1 : -1;
}

std::string Bound::Text() const {
  return (negative ? "-" : "") + whole + (fraction.empty() ? "" : ".") + fraction;
}

void NumberRange::Intersect(const NumberRange& other) {
  const auto tighten = [](std::optional<Bound>& own, const std::optional<Bound>& bound, int sign) {
    if (!bound) return;
    const int order = own ? sign * bound->Compare(*own) : 1;
    if (order > 0 || (order == 0 && bound->exclusive)) own = bound;
  };
  tighten(min, other.min, 1);
  tighten(max, other.max, -1);
}

bool NumberRange::empty() const {
  return min && max && min->Compare(*max) >= (min->exclusive || max->exclusive ? 0 : 1);
}

bool NumberRange::Contains(const Bound& number) const {
  NumberRange point = {number, number};
  point.Intersect(*this);
  return !point.empty();
}

std::optional<Divisor> Divisor::Of(const Bound& number) {
  const auto [significant, power] = SignificantDigits(number);
  if (number.negative || significant.empty() || significant.size() > 9) return std::nullopt;
  return Divisor{*ParseInteger<uint32_t>(significant), power};
}

bool Divisor::Divides(const Bound& number) const {
  const auto [significant, power] = SignificantDigits(number);
  if (significant.empty()) return true;
  if (power < exponent) return false;
  uint64_t remainder = 0;
  for (const char digit : significant + std::string(power - exponent, '0'))
    remainder = (remainder * 10 + (digit - '0')) % digits;
  return remainder == 0;
}

}  // namespace sluice
