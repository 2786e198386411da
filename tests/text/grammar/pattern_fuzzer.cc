// Any pattern is refused, or gives an automaton whose narrow reading is part of its wide one. The
// grammar made from it never gets stuck, and its strings match the automaton and keep their length.

#include <cstdint>
#include <random>

#include "base/utf8.h"
#include "text/grammar/matcher.h"
#include "text/grammar/regex/pattern.h"
#include "text/grammar/text_rules.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace sluice;
  constexpr uint32_t kMaxLength = 24;
  try {
    const std::string pattern = RepairUtf8({reinterpret_cast<const char*>(data), size});
    Budget budget;
    const Automaton narrow = CompilePattern(pattern, Reading::kNarrow, budget);
    SLUICE_CHECK(narrow.Without(CompilePattern(pattern, Reading::kWide, budget), budget).empty());

    Grammar grammar;
    const Grammar::Id end = grammar.One(kEndSymbol, grammar.One(kEndSymbol, Grammar::kReturn));
    const bool possible =
        grammar.Finish(TextRules(grammar, budget).Text(narrow, kMaxLength, /*escaped=*/false, end));
    SLUICE_CHECK(possible == (!narrow.empty() && narrow.states()[0].distance <= kMaxLength));
    if (!possible) return 0;
    Matcher matcher(grammar);
    std::mt19937 random(size);
    std::string text;
    for (Matcher::State state = matcher.start();;) {
      Symbol symbol = random() % kSymbolCount;
      for (size_t tried = 0; matcher.Next(state, symbol) == Matcher::kDead; ++tried) {
        SLUICE_CHECK(tried < kSymbolCount);
        symbol = (symbol + 1) % kSymbolCount;
      }
      if (symbol == kEndSymbol) break;
      text += static_cast<char>(symbol);
      state = matcher.Next(state, symbol);
    }
    SLUICE_CHECK(IsValidUtf8(text) && narrow.Matches(text));
    SLUICE_CHECK(!Automaton::AtLeast(kMaxLength + 1, budget).Matches(text));
  } catch (const Error& error) {
    SLUICE_CHECK(error.kind() == ErrorKind::kInput);
  }
  return 0;
}
