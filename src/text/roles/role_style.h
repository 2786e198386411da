#pragma once

#include <optional>
#include <string>

#include "text/tokenizer.h"

namespace sluice {

// A format in which a message is a marker, its role, its text and another marker. The strings are
// read in special mode.
struct RoleStyle {
  enum class Thinking { kNever, kOnRequest, kAlways };  // Within <think>.

  std::string system, user, assistant;  // What precedes each role's text.
  std::string end;                      // One token.
  std::string after_end;
  std::string usual_system_message;
  std::string beginning;  // Of the conversation.
  Thinking thinking = Thinking::kNever;
  bool calls_tools = false;  // As JSON within <tool_call>.
};

std::optional<RoleStyle> FindRoleStyle(const Tokenizer& tokenizer);

}  // namespace sluice
