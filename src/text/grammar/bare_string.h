// The grammar of a string that has no quotes and no escapes, and that ordinary text ends.
#pragma once

#include <cstdint>
#include <string_view>

#include "text/grammar/json_syntax.h"

namespace sluice {

// Matches one character that is not in `excluded`, which is ASCII.
Grammar::Id CharacterExcept(Grammar& grammar, const JsonSyntax& syntax, std::string_view excluded,
                            Grammar::Id next);

// Matches `min` to `max` characters that do not contain `tag`, which is a closing tag such as
// "</a>". A grammar cannot count characters while it follows a match of the tag, so if `max` is
// bounded, the string lacks at least one of the characters '<', '/' and '>' altogether.
Grammar::Id StringWithoutTag(Grammar& grammar, const JsonSyntax& syntax, std::string_view tag,
                             uint32_t min, uint32_t max, Grammar::Id next);

}  // namespace sluice
