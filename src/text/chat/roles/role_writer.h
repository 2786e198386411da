// The parts of a prompt that all role formats share, and the writers of their conversations: one
// for each RoleStyle::Layout, in the files *_layout.cc.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "text/chat/prompt_writer.h"
#include "text/chat/roles/role_style.h"

namespace sluice {

// The style must outlive the writer.
class RoleWriter : public PromptWriter {
 public:
  RoleWriter(const Tokenizer& tokenizer, const RoleStyle& style)
      : PromptWriter(tokenizer), style_(style) {}

  const RoleStyle& style() const { return style_; }

  // `speaker` is the message's name, if it has one.
  void Open(Role role, std::string_view speaker = "");
  // Opens a message in a role that requests do not have, such as one for the list of tools.
  void OpenAs(std::string_view role_name);
  void End() { Markup(style_.end + style_.after_end); }
  // Returns the text of `message`, trimmed if the style trims.
  std::string Content(const ChatMessage& message) const;
  // Writes a message that is nothing but its text.
  void Message(const ChatMessage& message);
  void Reasoning(std::string_view reasoning);
  // Opens the assistant's turn. Some templates leave it to the model to write <think>; with
  // `opens_reasoning` the prompt writes it.
  void OpenAnswer(Effort effort, bool opens_reasoning);

 private:
  const RoleStyle& style_;
};

// A request's messages, but for a partial answer at their end. The request must outlive it.
struct RoleHistory {
  RoleHistory(const ChatRequest& chat, Effort used_effort);

  // Whether there is a message at `index`, which may be -1, and it has that role.
  bool Is(size_t index, Role role) const {
    return index < messages.size() && messages[index].role == role;
  }
  // Returns the index of the user's last question, or the number of messages if there is none.
  size_t LastQuestion(const RoleWriter& out) const;
  // Returns `text`, followed by a description of the response format if the request has one. A
  // schema is enforced anyway, but the model does better if it knows it.
  std::optional<std::string> WithResponseFormat(std::optional<std::string> text) const;

  const ChatRequest& request;
  Effort effort;
  const ChatMessage* system = nullptr;    // The first message, if it is a system message.
  std::span<const ChatMessage> messages;  // The messages after `system`.
};

std::string_view WithoutFirstLineEnds(std::string_view text);
std::string_view WithoutLineEnds(std::string_view text);
// Moves what `content` has within <think> to `reasoning`. Clients that have no field for the
// reasoning send it back that way.
void SplitOffReasoning(std::string_view& content, std::string_view& reasoning);
// Returns `call` as a JSON object with a name and arguments.
std::string CallAsJson(const ToolCall& call, const RoleStyle& style);

// Each of these writes all of `history`, and leaves the opening of the answer to its caller.
void WriteChatMl(const RoleHistory& history, RoleWriter& out);
void WriteQwen35(const RoleHistory& history, RoleWriter& out);
void WriteQwenCoder(const RoleHistory& history, RoleWriter& out);
void WriteGranite(const RoleHistory& history, RoleWriter& out);

}  // namespace sluice
