// Reads tool calls that are JSON objects with a name and arguments, alone or in a list.
#pragma once

#include <memory>
#include <string_view>

#include "text/chat/calls/call_reader.h"

namespace sluice {

// Granite 3.1 is told to write its special token before a list of calls, but spells this instead,
// in ordinary tokens.
inline constexpr std::string_view kSpelledListOpening = "<tool_call>";

std::unique_ptr<CallReader> NewJsonCallReader(CallSink& sink);
std::unique_ptr<CallReader> NewCallListReader(CallSink& sink);

}  // namespace sluice
