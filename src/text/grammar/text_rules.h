// Turns automata over code points into rules of a grammar over bytes.
#pragma once

#include <cstdint>
#include <map>
#include <utility>

#include "text/grammar/regex/automaton.h"

namespace sluice {

class TextRules {
 public:
  using Id = Grammar::Id;

  TextRules(Grammar& grammar, Budget& budget) : grammar_(grammar), budget_(budget) {}

  // Returns a rule for one character of `chars` in UTF-8. With `escaped`, it is spelled as within a
  // JSON string, and in one way only.
  Id Character(const CharSet& chars, bool escaped);
  // Matches the texts of `automaton` that have at most `max_length` characters.
  Id Text(const Automaton& automaton, uint32_t max_length, bool escaped, Id next);

 private:
  Id Utf8Range(char32_t min, char32_t max);

  Grammar& grammar_;
  Budget& budget_;
  std::map<std::pair<bool, CharSet>, Id> characters_;
  std::map<CharSet::Range, Id> ranges_;
};

}  // namespace sluice
