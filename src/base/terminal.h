// Makes untrusted text, such as a model's output, safe to print on a terminal.
#pragma once

#include <string>
#include <string_view>

namespace sluice {

// Returns valid UTF-8 that shows `text` and cannot command a terminal. These are replaced:
//
//   C0 controls but LF and tab; DEL                  symbols, such as ␛ and ␡
//   C1 controls; bidi embeds, overrides, isolates    <U+009B>
//   bytes that are not UTF-8                         <0x9B>
//   CR before LF, or last, where LF may follow       dropped
//
// The function needs no state: the results for the pieces of a stream are safe when joined.
std::string SafeForTerminal(std::string_view text);

}  // namespace sluice
