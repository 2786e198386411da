#include "serve/protocols/chat_rules.h"

#include <set>

#include "base/error.h"
#include "serve/protocols/fields.h"

namespace sluice::api {
namespace {

void CheckTools(const Field& tools, std::set<std::string>& names) {
  for (const Field& tool : tools.Items()) {
    if (tool["type"].String() != "function") tool["type"].Reject(R"("function")");
    CheckFunction(tool["function"]["name"], tool["function"]["parameters"], names);
  }
}

void CheckToolChoice(const Field& choice) {
  if (choice.Is(Json::Type::kObject)) {
    if (choice["type"].String() != "function") choice["type"].Reject(R"("function")");
    if (const Field name = choice["function"]["name"]; name.String().empty())
      name.Reject("a tool's name");
  } else if (const std::string& name = choice.String();
             choice.given() && name != "auto" && name != "none" && name != "required") {
    choice.Reject("auto, none, required or a function");
  }
}

}  // namespace

void CheckChatBody(const Field& body) {
  RefuseFields(body, {{"continue_final_message", R"(Give that message "partial": true)"}});
  if (const Field opens = body["add_generation_prompt"]; opens.IsFalse()) opens.Reject("true");
  std::set<std::string> names;
  CheckTools(body["tools"], names);
  for (const Field& message : body["messages"].Items()) {
    const Field tools = message["tools"];
    if (tools.Items().empty()) continue;
    const std::string& role = message["role"].String();
    const Json& content = message["content"].value();
    if ((role != "system" && role != "developer") || !content.text().empty() ||
        !content.items().empty()) {
      Fail(ErrorKind::kInput, "{} needs a system message without content. Give it one of its own.",
           tools.path());
    }
    CheckTools(tools, names);
  }
  CheckToolChoice(body["tool_choice"]);
  CheckResponseFormat(body["response_format"]);
}

void CheckResponseFormat(const Field& format) {
  const std::string type = format["type"].String();
  if (format["schema"].given()) format["schema"].Reject("within a json_schema, of that type");
  if (type == "json_schema") {
    format["json_schema"]["schema"].Required(Json::Type::kObject);
  } else if (format.given() && type != "text" && type != "json_object") {
    format["type"].Reject("text, json_object or json_schema");
  }
}

}  // namespace sluice::api
