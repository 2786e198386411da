// Compares a JSON value that is being written with earlier ones, for uniqueItems and for keys.
// Equal values must be spelled alike, but for the order of keys and for zeros at the end of a
// fraction: so they have one escape for each character, no exponents and no repeated keys.
// `values` holds the earlier ones, each on a line.
#pragma once

#include <string>
#include <string_view>

namespace sluice {

// Whether a value that begins with `text` might equal one of `values`. It may err towards yes.
bool MayBecomeOneOf(std::string_view text, std::string_view values);

// Adds the whole value `text` to `values`. Returns false instead if it equals one of them.
bool AddDistinctValue(std::string_view text, std::string& values);

}  // namespace sluice
