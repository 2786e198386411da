#include "text/grammar/number_range.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <tuple>

#include "base/numbers.h"

namespace sluice {
namespace {

constexpr size_t kExactDigits = 15;
// The limit on whole digits where no bound asks for more.
constexpr size_t kDefaultWholeDigits = 30;

// The magnitudes between two bounds that have one count of whole digits.
class DigitRange {
 public:
  DigitRange(Grammar& grammar, const Bound& min, const Bound* max, size_t whole_digits,
             bool whole_only, Grammar::Id next)
      : grammar_(grammar),
        min_(min),
        max_(max),
        whole_(whole_digits),
        all_(whole_only ? whole_ : std::max(whole_, kExactDigits)),
        digit_(grammar.Range('0', '9', Grammar::kReturn)),
        next_(next) {}

  // Matches the rest of a number after `place` digits. `on_min` and `on_max` say whether those
  // digits equal the first digits of that bound.
  Grammar::Id From(size_t place, bool on_min, bool on_max) {
    if (place > 0 && !on_min && !on_max) return Free(place);
    const bool too_low = on_min && (min_.exclusive || !EndsBy(min_, place));
    const bool too_high = on_max && max_->exclusive && EndsBy(*max_, place);
    const Grammar::Id stop = place >= whole_ && !too_low && !too_high ? next_ : Grammar::kNever;
    if (place == all_) return stop;

    const char low = on_min ? DigitOf(min_, place) : place == 0 && whole_ > 1 ? '1' : '0';
    const char high = on_max ? DigitOf(*max_, place) : '9';
    std::vector<Grammar::Id> digits;
    const Grammar::Id free = Free(place + 1);
    for (char digit = low; digit <= high; ++digit) {
      const bool still_min = on_min && digit == low, still_max = on_max && digit == high;
      digits.push_back(grammar_.One(
          digit, still_min || still_max ? From(place + 1, still_min, still_max) : free));
    }
    const Grammar::Id more = grammar_.Choice(std::move(digits));
    return grammar_.Choice({stop, place == whole_ ? grammar_.One('.', more) : more});
  }

 private:
  Grammar::Id Free(size_t place) {
    const auto repeat = [&](size_t min, size_t max, Grammar::Id next) {
      return grammar_.Repeat(digit_, min, max, next);
    };
    if (place > whole_) return repeat(0, all_ - place, next_);
    const Grammar::Id fraction = grammar_.One('.', repeat(1, all_ - whole_, next_));
    return repeat(whole_ - place, whole_ - place, grammar_.Choice({next_, fraction}));
  }
  char DigitOf(const Bound& bound, size_t place) const {
    if (place < whole_) return bound.whole[place];
    return place - whole_ < bound.fraction.size() ? bound.fraction[place - whole_] : '0';
  }
  bool EndsBy(const Bound& bound, size_t place) const {
    return place >= whole_ + bound.fraction.size();
  }

  Grammar& grammar_;
  const Bound& min_;
  const Bound* max_;
  size_t whole_, all_;
  Grammar::Id digit_, next_;
};

Grammar::Id Magnitudes(Grammar& grammar, const Bound& min, const std::optional<Bound>& max,
                       bool whole_only, Grammar::Id next) {
  const size_t shortest = min.whole.size();
  const size_t longest = max ? max->whole.size() : std::max(shortest + 1, kDefaultWholeDigits);
  std::vector<Grammar::Id> lengths;
  for (size_t digits = shortest; digits <= longest; ++digits) {
    lengths.push_back(DigitRange(grammar, min, max ? &*max : nullptr, digits, whole_only, next)
                          .From(0, digits == shortest, max && digits == longest));
  }
  return grammar.Choice(std::move(lengths));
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

Grammar::Id NumberRange(Grammar& grammar, const std::optional<Bound>& min,
                        const std::optional<Bound>& max, bool whole_only, Grammar::Id next) {
  std::vector<Grammar::Id> signs;
  if (!max || !max->negative) {
    const Bound smallest = min && !min->negative ? *min : Bound{.whole = "0"};
    signs.push_back(Magnitudes(grammar, smallest, max, whole_only, next));
  }
  if (!min || min->negative) {
    const Bound smallest = max && max->negative ? *max : Bound{.whole = "0", .exclusive = true};
    signs.push_back(grammar.One('-', Magnitudes(grammar, smallest, min, whole_only, next)));
  }
  return grammar.Choice(std::move(signs));
}

}  // namespace sluice
