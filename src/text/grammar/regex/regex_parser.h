// Parses the regular expressions of ECMA-262, which JSON Schema uses, into a tree.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "text/grammar/budget.h"
#include "text/grammar/regex/char_set.h"

namespace sluice {

struct Regex {
  enum class Kind { kChars, kSequence, kChoice, kRepeat, kStart, kEnd, kLookahead, kLookbehind };
  static constexpr uint32_t kUnbounded = UINT32_MAX;

  Kind kind = Kind::kSequence;
  // The characters of kChars as ECMA-262 defines them, and as Python does, whose \d, \w and \s
  // reach beyond ASCII.
  CharSet ecma, python;
  std::vector<Regex> parts;
  uint32_t min = 0, max = 0;  // The counts of kRepeat.
  bool negated = false;       // Whether a lookahead or a lookbehind must fail.
};

// Throws kInput with the reason if `pattern` is malformed, or has a backreference or a flag.
Regex ParseRegex(std::string_view pattern, Budget& budget);

}  // namespace sluice
