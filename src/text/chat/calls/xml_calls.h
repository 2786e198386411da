// Reads a tool call in the form of Qwen3-Coder, and of Qwen3.5 and its successors. The tags are
// ordinary text, and a value has one line end on each side that is not part of it:
//
//   <function=NAME>
//   <parameter=KEY>
//   VALUE
//   </parameter>
//   </function>
#pragma once

#include <memory>
#include <string_view>

#include "text/chat/calls/call_reader.h"
#include "text/chat/calls/tool_types.h"

namespace sluice {

// The format has no escapes, so no string can contain this.
inline constexpr std::string_view kXmlValueEnd = "</parameter>";
// No name or key can contain one of these.
inline constexpr std::string_view kXmlTagEnds = "<>\n";

// `tools` may be null, and otherwise must outlive the reader. ArgumentWriter explains
// `python_scalars`.
std::unique_ptr<CallReader> NewXmlCallReader(CallSink& sink, const ToolTypes* tools,
                                             bool python_scalars);

}  // namespace sluice
