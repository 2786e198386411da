// Reads tool calls in DSML, DeepSeek's markup. Each tag has the special token ｜DSML｜ after its
// "<" or "</", so a value can contain any text:
//
//   <｜DSML｜tool_calls>
//   <｜DSML｜invoke name="NAME">
//   <｜DSML｜parameter name="KEY" string="true">VALUE</｜DSML｜parameter>
//   </｜DSML｜invoke>
//   </｜DSML｜tool_calls>
#pragma once

#include <memory>
#include <string_view>

#include "text/chat/calls/call_reader.h"

namespace sluice {

inline constexpr std::string_view kDsmlMarker = "｜DSML｜";
// No name or key can contain one of these.
inline constexpr std::string_view kDsmlAttributeEnds = "\">\n";

// The reader begins after the first marker, and takes all the others of the turn.
std::unique_ptr<CallReader> NewDsmlCallReader(CallSink& sink);

}  // namespace sluice
