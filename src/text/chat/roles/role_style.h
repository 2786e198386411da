#pragma once

// The chat formats in which a message is a marker, its role, its text and another marker, and the
// published templates that render them.

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "text/tokenizer/chat_template.h"

namespace sluice {

// The strings, but for the system message, are read in special mode.
struct RoleStyle {
  enum class Thinking { kNever, kOnRequest, kAlways };  // Within <think>.

  std::string_view name;                // As --chat-format takes it.
  std::string system, user, assistant;  // The marker before each role's name.
  std::string after_role;
  std::string end;  // One token.
  std::string after_end;
  std::string end_of_text;  // A further token that ends a turn, if the vocabulary has it.
  std::string default_system_message;  // For a conversation that does not begin with one.
  std::string beginning;               // Of the conversation.
  Thinking thinking = Thinking::kNever;
  bool keeps_reasoning = false;     // Answers since the user's last message include their <think>.
  bool calls_tools = false;         // As JSON within <tool_call>.
  bool respaces_arguments = false;  // A call's arguments are printed anew, not copied.
  bool names_speakers = false;      // A message's name takes the place of its role.
  bool dates_system_message = false;  // Today's date replaces kDateSlot in the usual one.
};

inline constexpr std::string_view kDateSlot = "{date}";

// Every style, as it is without a template.
const std::vector<RoleStyle>& RoleStyles();

// Returns the style that `chat_template` renders, or nothing if it is not a known template.
std::optional<RoleStyle> RecognizeRoleStyle(const ChatTemplate& chat_template);

}  // namespace sluice
