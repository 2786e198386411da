// Models know only plain functions. Clients also have tools within namespaces and tools that take
// free text, so these get a function's name and form in the prompt, and their own in the response.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace sluice::api {

// A tool as its client knows it.
struct ClientTool {
  // kCustom takes free text. kSearch is the Responses API's search for further tools.
  enum class Kind { kFunction, kCustom, kSearch };

  std::string name;
  std::string space;  // The namespace, which may be empty.
  Kind kind = Kind::kFunction;
};

// Returns the name by which the model knows the tool `name` in the namespace `space`.
std::string QualifiedName(std::string_view space, std::string_view name);

// Returns the text that the model's `arguments` give to a custom tool.
std::string CustomToolInput(const std::string& arguments);

class ToolNames {
 public:
  // Returns false if a tool with that qualified name is known already.
  bool Add(const ClientTool& tool);
  // Returns the tool that the model means by `name`. The model may leave out a namespace where only
  // one tool has that name. Any other name is taken for a plain function.
  ClientTool Find(const std::string& name) const;
  // Returns the qualified names of the tools in a namespace.
  std::vector<std::string> Within(std::string_view space) const;
  size_t bytes() const;

 private:
  std::map<std::string, ClientTool> by_qualified_name_;
};

}  // namespace sluice::api
