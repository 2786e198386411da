// The positions in a chat prompt at which later prompts are likely to diverge from it. The prefix
// cache uses them as breakpoints. A position of 0 means that there is no such place.
#pragma once

#include <cstddef>

namespace sluice {

struct TurnMarks {
  // The end of the tools and the system prompt, which other conversations share.
  size_t system_end = 0;
  size_t last_message = 0;  // The start of the last message, which the user may edit.
  // The end of the last message, if what follows it will not be in the next turn's prompt.
  size_t history_end = 0;
};

}  // namespace sluice
