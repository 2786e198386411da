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

  // Which of the files *_layout.cc writes the tools and the messages, and in which of its forms.
  enum class Layout { kChatMl, kQwen35, kQwenCoder, kGranite30, kGranite31 };
  // What becomes of the reasoning in answers from before the user's last message.
  enum class OldReasoning { kDropped, kKeptOnRequest, kKeptByDefault };

  bool KeepsOldReasoning(std::optional<bool> requested) const {
    return old_reasoning != OldReasoning::kDropped &&
           requested.value_or(old_reasoning == OldReasoning::kKeptByDefault);
  }

  std::string_view name;                // As --chat-format takes it.
  std::string system, user, assistant;  // The marker before each role's name.
  std::string after_role;
  std::string end;  // The one token that ends a message.
  std::string after_end;
  std::string end_of_text;  // A further token that ends a turn, if the vocabulary has it.
  std::string default_system_message;  // For a conversation that does not begin with one.
  std::string beginning;               // What comes before the first message.
  // The markers around a tool call. A style without tools has neither, and Granite has no closing.
  std::string call_opening, call_closing;
  Layout layout = Layout::kChatMl;
  Thinking thinking = Thinking::kNever;
  OldReasoning old_reasoning = OldReasoning::kDropped;
  bool opens_reasoning = false;  // The prompt writes <think>, and does not leave it to the model.
  bool keeps_reasoning = false;  // Answers since the user's last message include their <think>.
  bool names_effort = false;     // The system message says how hard the model is to think.
  bool trims_content = false;    // A message loses the spaces at its ends.
  bool respaces_arguments = false;      // A call's arguments are printed anew, not copied.
  bool python_scalars = false;          // An argument's element has True, False and None.
  bool ends_results_with_line = false;  // A line end follows even the last </tool_response>.
  bool names_speakers = false;          // A message's name takes the place of its role.
};

// Returns every style, without what a template adds: its default system message and its BOS.
const std::vector<RoleStyle>& RoleStyles();

// Returns the style that `chat_template` renders, or nothing if it is not a known template.
std::optional<RoleStyle> RecognizeRoleStyle(const ChatTemplate& chat_template);

}  // namespace sluice
