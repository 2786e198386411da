// Automata for the digits of numbers, which are written without a sign and without an exponent.
#pragma once

#include "text/grammar/regex/automaton.h"
#include "text/grammar/schema/bound.h"

namespace sluice {

enum class Digits {
  kWhole,            // 12
  kFraction,         // 12.5 and 12.0
  kNonzeroFraction,  // 12.5, but not 12.0
};

// Accepts the numbers of that form in `range`, whose bounds are read without their signs.
Automaton MagnitudesIn(const NumberRange& range, Digits digits, Budget& budget);

// Of well-formed numbers, accepts those that `divisor` divides exactly.
Automaton MultiplesOf(const Divisor& divisor, Budget& budget);

}  // namespace sluice
