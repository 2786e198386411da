// Reads one tool, in any protocol's spelling, into the form that chat formats take. Every function
// throws kInput, naming the field.
#pragma once

#include <string>
#include <string_view>

#include "base/json/field.h"
#include "serve/protocols/tool_names.h"
#include "serve/protocols/warnings.h"

namespace sluice::api {

struct ToolDefinition {
  ClientTool client;
  Json declaration;  // {"type": "function", "function": {...}}
  bool deferred = false;

  // The name by which the model knows the tool.
  const std::string& name() const { return declaration["function"]["name"].text(); }
};

// Whether the vendor's own service runs tools of this type, and a model can do without them.
bool IsHostedTool(std::string_view type);
// Whether the client both defines and runs the tool.
bool IsClientTool(const Field& tool);
// Whether the tool searches the deferred tools in the client.
bool IsClientSearch(const Field& tool);
// Whether the tool asks the vendor's service to search the deferred tools. Offering all of them
// gives the model the same choice.
bool IsHostedSearch(const Field& tool);
[[noreturn]] void RejectToolType(const Field& tool);

// Returns the object that has the members of a tool or a choice. Chat Completions nests it.
Field ToolMembers(const Field& tool);
const std::string& CheckedToolName(const Field& name);

// Reads a tool of the client's in the namespace `space`. `preface` goes before its description.
ToolDefinition ReadToolDefinition(Vendor vendor, const Field& tool, Warnings& warnings,
                                  const std::string& space = "", std::string_view preface = "");

}  // namespace sluice::api
