// A chat while a protocol reads it, and the last steps that all protocols share: fitting it to what
// the model can read, and tokenizing it.
#pragma once

#include <optional>
#include <utility>

#include "engine/generation/query.h"
#include "serve/protocols/tool_set.h"
#include "serve/protocols/warnings.h"

namespace sluice::api {

struct Conversation {
  explicit Conversation(Vendor vendor, ChatRequest request = {})
      : chat(std::move(request)), tools(vendor, chat, warnings) {}
  Conversation(const Conversation&) = delete;
  Conversation& operator=(const Conversation&) = delete;

  // Returns the last message if it has that role, or else a new one. Consecutive blocks or items of
  // one role make one turn.
  ChatMessage& TurnOf(Role role);

  // Puts notes in place of the images that the model cannot read, and notes every unreadable part
  // in `warnings`. Throws kInput as RefuseUnreadableQuestion does.
  void FitTo(const TextProcessor& processor, const ReserveMemory& reserve);
  // Calls FitTo and then OpenChat, and leaves `chat` empty.
  Opening Open(const TextProcessor& processor, const Defaults& defaults,
               const ReserveMemory& reserve);

  ChatRequest chat;
  Warnings warnings;
  ToolSet tools;
  // The part of the last message at which the client's own last message begins, if TurnOf has
  // joined several. It is absent if no answer is asked for.
  std::optional<size_t> question_start = 0;
};

// Adds a warning for each keyword of a schema that the opening's grammar does not enforce.
void WarnOfUnenforced(const Opening& opening, Warnings& warnings);

}  // namespace sluice::api
