// The table of the chat formats in which a message is a marker, its role, its text and another
// marker, and of the published templates that render them.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "text/tokenizer/chat_template.h"

namespace sluice {

// All strings but the system message are encoded in Tokenizer::Mode::kSpecial.
struct RoleStyle {
  enum class Thinking { kNever, kOnRequest, kAlways };  // When the model reasons within <think>.

  std::string_view name;                // As --chat-format takes it.
  std::string system, user, assistant;  // The marker before each role's name.
  std::string after_role;
  std::string end;  // The one token that ends a message.
  std::string after_end;
  std::string end_of_text;  // A further token that ends a turn, if the vocabulary has it.
  std::string default_system_message;  // For a conversation that does not begin with one.
  std::string beginning;               // What comes before the first message.
  Thinking thinking = Thinking::kNever;
  bool keeps_reasoning = false;     // Answers since the user's last message include their <think>.
  bool calls_tools = false;         // Tool calls are JSON within <tool_call>.
  bool respaces_arguments = false;  // A call's arguments are printed anew, not copied.
  bool names_speakers = false;      // A message's name takes the place of its role.
  // Today's date replaces kDateSlot in the default system message.
  bool dates_system_message = false;
};

inline constexpr std::string_view kDateSlot = "{date}";

// Returns every style, without what a template adds: its default system message and its BOS.
const std::vector<RoleStyle>& RoleStyles();

// Returns the style that `chat_template` renders, or nothing if it is not a known template.
std::optional<RoleStyle> RecognizeRoleStyle(const ChatTemplate& chat_template);

}  // namespace sluice
