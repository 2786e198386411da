// Reads what a tool's schema says of its arguments one by one, for the chat formats that write each
// argument by itself. The grammar and the parser both go by these types, so they read a value
// alike.
#pragma once

#include <vector>

#include "text/chat/calls/tool_types.h"
#include "text/chat/chat_request.h"
#include "text/grammar/schema.h"

namespace sluice {

// Returns the schemas of objects that `parameters` comes to, through references and alternatives.
// Throws kInput if the schema is faulty, or lists whole objects with const or enum.
std::vector<Schema> ObjectAlternatives(const Schema& parameters);

// Returns the types that any of the alternatives allows for each key. Where the schema is faulty,
// any type is allowed.
ParameterTypes ParameterTypesOf(const Json& parameters);

// Returns the types for the tools of `request`. Of tools with one name, the first counts.
ToolTypes ToolTypesOf(const ChatRequest& request);

}  // namespace sluice
