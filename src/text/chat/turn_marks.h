#pragma once

#include <cstddef>

namespace sluice {

// Where later prompts are likely to part from one in the chat format. 0: there is no such place.
struct TurnMarks {
  size_t system_end = 0;    // Another conversation goes on from the tools and the system prompt.
  size_t last_message = 0;  // Its start, since it may be edited.
  size_t history_end = 0;   // Only if notes follow, which the next turn lacks.
};

}  // namespace sluice
