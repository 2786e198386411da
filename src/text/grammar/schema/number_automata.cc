#include "text/grammar/schema/number_automata.h"

#include <algorithm>

#include "text/grammar/regex/pattern.h"

namespace sluice {
namespace {

// How the digits so far compare with those of a bound.
enum DigitOrder : uint32_t { kBelow, kEqual, kAbove };
// Where a number has got to. Once its order is settled, no further digit matters.
enum DigitPart : uint32_t { kInWhole, kInFraction, kSettled };

// Of well-formed numbers, accepts those on the `side` of `bound`.
Automaton OneSideOf(const Bound& bound, DigitOrder side, Budget& budget) {
  AutomatonBuilder builder(budget);
  return builder.Build({kInWhole, 0, kEqual}, [&](const AutomatonBuilder::Key& key) {
    const uint32_t part = key[0], count = key[1], order = key[2];
    const std::string& digits = part == kInWhole ? bound.whole : bound.fraction;
    const bool exhausted = count == digits.size();
    // This is the order if the current part ends here.
    const uint32_t ended = part == kSettled || exhausted ? order : kBelow;
    if (part != kInFraction)
      builder.AddEdge('.', '.',
                      builder.StateOf({ended == kEqual ? kInFraction : kSettled, 0, ended}));
    for (char digit = '0'; digit <= '9'; ++digit) {
      const char own = part == kSettled || exhausted ? '0' : digits[count];
      const uint32_t compared = digit < own ? kBelow : digit > own ? kAbove : kEqual;
      const uint32_t after = order == kEqual ? compared : order;
      AutomatonBuilder::Key next = {part, exhausted ? count : count + 1, after};
      if (part == kInWhole && exhausted) next = {kSettled, 0, kAbove};
      if (part != kInWhole && after != kEqual) next = {kSettled, 0, after};
      builder.AddEdge(digit, digit, builder.StateOf(next));
    }
    if (ended != kEqual) return ended == side;
    return part == kInWhole && !bound.fraction.empty() ? side == kBelow : !bound.exclusive;
  });
}

}  // namespace

Automaton MagnitudesIn(const NumberRange& range, Digits digits, Budget& budget) {
  const std::string_view fraction = digits == Digits::kWhole      ? ""
                                    : digits == Digits::kFraction ? R"(\.[0-9]+)"
                                                                  : R"(\.0*[1-9][0-9]*)";
  Automaton numbers =
      CompilePattern(fmt::format("^(0|[1-9][0-9]*){}$", fraction), Reading::kNarrow, budget);
  if (range.min) numbers = numbers.Intersection(OneSideOf(*range.min, kAbove, budget), budget);
  if (range.max) numbers = numbers.Intersection(OneSideOf(*range.max, kBelow, budget), budget);
  return numbers;
}

Automaton MultiplesOf(const Divisor& divisor, Budget& budget) {
  // A multiple of 500 is a multiple of 5 and then two zeros. So up to that many zeros are held
  // back, and the remainder is that of the digits before them.
  const auto zeros = static_cast<uint32_t>(std::max(divisor.exponent, 0));
  const auto places = static_cast<uint32_t>(std::max(-divisor.exponent, 0));
  const auto shifted = [&](uint64_t remainder, uint32_t count, uint32_t digit) {
    for (uint32_t i = 0; i < count; ++i) remainder = remainder * 10 % divisor.digits;
    return static_cast<uint32_t>((remainder + digit) % divisor.digits);
  };
  AutomatonBuilder builder(budget);
  return builder.Build({0, zeros, kInWhole, 0}, [&](const AutomatonBuilder::Key& key) {
    const uint32_t remainder = key[0], held = key[1], part = key[2], count = key[3];
    builder.Spend(zeros + places);
    if (part == kInWhole)
      builder.AddEdge('.', '.', builder.StateOf({remainder, held, kInFraction, 0}));
    if (part == kInFraction && count == places) {
      builder.AddEdge('0', '0', builder.StateOf(key));
    } else {
      for (uint32_t digit = 0; digit <= 9; ++digit) {
        AutomatonBuilder::Key next = {shifted(remainder, held + 1, digit), 0, part,
                                      part == kInFraction ? count + 1 : 0};
        if (digit == 0) {
          next[0] = shifted(remainder, held == zeros ? 1 : 0, 0);
          next[1] = std::min(held + 1, zeros);
        }
        builder.AddEdge('0' + digit, '0' + digit, builder.StateOf(next));
      }
    }
    return held == zeros && shifted(remainder, places - count, 0) == 0;
  });
}

}  // namespace sluice
