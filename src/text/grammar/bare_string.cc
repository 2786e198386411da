#include "text/grammar/bare_string.h"

#include <string>
#include <vector>

namespace sluice {

Grammar::Id CharacterExcept(Grammar& grammar, const JsonSyntax& syntax, std::string_view excluded,
                            Grammar::Id next) {
  std::vector<Grammar::Id> options = {grammar.Call(syntax.wide_character(), next)};
  Symbol first = 0;
  for (Symbol byte = 0; byte <= 0x80; ++byte) {
    if (byte < 0x80 && excluded.find(static_cast<char>(byte)) == excluded.npos) continue;
    if (first < byte) options.push_back(grammar.Range(first, byte - 1, next));
    first = byte + 1;
  }
  return grammar.Choice(std::move(options));
}

Grammar::Id StringWithoutTag(Grammar& grammar, const JsonSyntax& syntax, std::string_view tag,
                             uint32_t min, uint32_t max, Grammar::Id next) {
  const auto other_than = [&](std::string_view excluded) {
    return CharacterExcept(grammar, syntax, excluded, Grammar::kReturn);
  };
  if (max != Grammar::kUnbounded) {
    return grammar.Choice({grammar.Repeat(other_than("<"), min, max, next),
                           grammar.Repeat(other_than("/"), min, max, next),
                           grammar.Repeat(other_than(">"), min, max, next)});
  }
  // Matches one or more beginnings of the tag, and then what `after` gives for the character that
  // would continue the last of them.
  const auto beginnings = [&](const auto& after) {
    const Grammar::Id start = grammar.Choice({});
    Grammar::Id longer = Grammar::kNever;
    for (size_t matched = tag.size() - 1; matched > 0; --matched) {
      longer = grammar.One(static_cast<uint8_t>(tag[matched - 1]),
                           grammar.Choice({longer, start, after(tag[matched])}));
    }
    grammar.Extend(start, longer);
    return start;
  };
  // No match of the tag is under way at the end of a piece. A piece counts as one character,
  // however long it is, so the string is never too short.
  const Grammar::Id piece = grammar.Choice({other_than("<"), beginnings([&](char c) {
                                              return other_than(std::string{'<', c});
                                            })});
  const Grammar::Id ending = grammar.Choice({next, beginnings([&](char) { return next; })});
  return grammar.Repeat(piece, min, Grammar::kUnbounded, ending);
}

}  // namespace sluice
