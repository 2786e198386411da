// Compiles the `pattern` of a JSON Schema to an automaton.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "text/grammar/regex/automaton.h"

namespace sluice {

// Validators disagree at the edges: Python's \d matches more than JavaScript's, for one. An answer
// must satisfy them all, so what it has to match is read narrowly, and what it must not match is
// read widely.
enum class Reading { kNarrow, kWide };

constexpr Reading Opposite(Reading reading) {
  return reading == Reading::kNarrow ? Reading::kWide : Reading::kNarrow;
}

// Returns the automaton of the texts that contain a match of `pattern`. Throws kInput with the
// reason if the pattern is malformed, unsupported or too complex.
Automaton CompilePattern(std::string_view pattern, Reading reading, Budget& budget);

// A pattern without its count, and the limits on a text's length that take the count's place.
struct CountedPattern {
  std::string pattern;
  uint32_t min, max;
};

// Turns ^X{m,n}$ into ^X*$ and a length, which needs no states, if X is one character and n is
// large. The two are the same only in the narrow reading.
std::optional<CountedPattern> SplitOffCount(std::string_view pattern, Budget& budget);

}  // namespace sluice
