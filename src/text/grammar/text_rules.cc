#include "text/grammar/text_rules.h"

#include <string>
#include <vector>

#include "base/json/json.h"
#include "base/utf8.h"

namespace sluice {

TextRules::Id TextRules::Utf8Range(char32_t min, char32_t max) {
  const auto split = [&](char32_t last) {
    return grammar_.Choice({Utf8Range(min, last), Utf8Range(last + 1, max)});
  };
  for (const char32_t last : {0x7F, 0x7FF, 0xFFFF}) {
    if (min <= last && last < max) return split(last);
  }
  // The range is cut until each of its bytes varies independently of the others.
  for (char32_t low = 0x3F; max > 0x7F && low < max; low = low << 6 | 0x3F) {
    if ((min | low) == (max | low)) break;
    if ((min & low) != 0) return split(min | low);
    if ((max & low) != low) return split((max & ~low) - 1);
  }
  std::string first, last;
  AppendUtf8(min, first);
  AppendUtf8(max, last);
  Id start = Grammar::kReturn;
  for (size_t i = first.size(); i-- > 0;)
    start = grammar_.Range(static_cast<uint8_t>(first[i]), static_cast<uint8_t>(last[i]), start);
  return start;
}

TextRules::Id TextRules::Character(const CharSet& chars, bool escaped) {
  const auto [entry, added] = characters_.try_emplace({escaped, chars});
  if (!added) return entry->second;
  budget_.Take(96 + 64 * chars.ranges().size());
  const CharSet special = escaped ? CharSet{{0, 0x1F}, {'"', '"'}, {'\\', '\\'}} : CharSet();
  std::vector<std::string> escapes;
  for (char c = 0; c <= '\\'; ++c) {
    if (special.Contains(c) && chars.Contains(c)) escapes.push_back(EscapeJson({&c, 1}));
  }
  std::vector<Id> options;
  if (!escapes.empty()) {
    // Most sets have the same escapes, as most have the same ranges beyond ASCII.
    const CharSet own = chars & special;
    options.push_back(own.ranges() == chars.ranges()
                          ? grammar_.Literals(std::move(escapes), Grammar::kReturn)
                          : Character(own, true));
  }
  const auto add = [&](const CharSet& part) {
    for (const CharSet::Range& range : part.ranges()) {
      const auto [known, is_new] = ranges_.try_emplace(range);
      if (is_new) known->second = Utf8Range(range.first, range.second);
      options.push_back(known->second);
    }
  };
  add(chars & ~special & CharSet{{0, 0x7F}});
  add(chars & CharSet{{0x80, 0xD7FF}, {0xE000, kMaxCodePoint}});
  return entry->second = grammar_.Choice(std::move(options));
}

TextRules::Id TextRules::Text(const Automaton& automaton, uint32_t max_length, bool escaped,
                              Id next) {
  const std::vector<Automaton::State>& states = automaton.states();
  if (automaton.empty() || states[0].distance > max_length) return Grammar::kNever;
  const bool counted = max_length != Grammar::kUnbounded;
  std::vector<Id> starts(states.size());
  for (Id& start : starts) start = grammar_.Choice({});
  for (size_t i = 0; i < states.size(); ++i) {
    budget_.Spend(1 + states[i].edges.size() / 4);
    std::map<uint32_t, std::vector<CharSet::Range>> by_target;
    for (const Automaton::Edge& edge : states[i].edges)
      by_target[edge.target].emplace_back(edge.min, edge.max);
    std::vector<Id> options;
    if (states[i].accepts) options.push_back(Grammar::kReturn);
    for (const auto& [target, ranges] : by_target) {
      const uint32_t distance = states[target].distance;
      if (distance >= max_length) continue;
      const Id step = grammar_.Call(Character(CharSet(ranges), escaped), starts[target]);
      // A character may come only if the shortest way to the end still fits after it.
      options.push_back(counted ? grammar_.Count(max_length - distance, step) : step);
    }
    grammar_.Extend(starts[i], options.size() == 1 ? options[0] : grammar_.Choice(options));
  }
  return grammar_.Call(starts[0], next);
}

}  // namespace sluice
