// Reads what a tool's schema says of its arguments one by one, for the chat formats that write each
// argument by itself. The grammar and the parser both go by these types, so they read a value
// alike.
#pragma once

#include <vector>

#include "text/chat/calls/tool_types.h"
#include "text/chat/chat_request.h"
#include "text/grammar/schema/key_classes.h"

namespace sluice {

// Returns those shapes of the document's top schema that allow objects.
std::vector<const ValueShape*> ObjectShapes(Normalizer& normalizer);

// Whether such a format lets the model write keys of its own. It does only for a tool that names
// none, and has no alternatives.
bool TakesUnnamedArguments(const std::vector<const ValueShape*>& objects);

// Returns the types that any alternative of each tool allows for each key. Where a schema is
// faulty, any type is allowed. Of tools with one name, the first counts.
ToolTypes ToolTypesOf(const ChatRequest& request);

}  // namespace sluice
