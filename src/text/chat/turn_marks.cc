#include "text/chat/turn_marks.h"

#include <utility>

#include "text/chat/markup.h"

namespace sluice {

TurnMarks FindTurnMarks(const Tokenizer& tokenizer, std::span<const TokenId> prompt) {
  const ControlTokens control(tokenizer);
  MarkupReader reader(tokenizer, control);
  TurnMarks marks;
  std::optional<Tag> opening;  // Of the message under way.
  size_t start = 0, notes_start = 0;
  for (size_t i = 0; i < prompt.size(); ++i) {
    if (!opening) opening = reader.Push(prompt[i]).tag;
    if (prompt[i] != control.end_of_message) continue;
    const Tag tag = std::exchange(opening, std::nullopt).value_or(Tag{});
    const bool system = tag.Attribute("role") == "system";
    const std::optional<std::string> type = tag.Attribute("type");
    if (system && (type == "tool-choice" || type == "response-format")) {
      marks.history_end = notes_start;
    } else {
      if (system && marks.system_end == start) marks.system_end = i + 1;
      marks.last_message = start;
      marks.history_end = 0;
      notes_start = i + 1;
    }
    start = i + 1;
  }
  return marks;
}

}  // namespace sluice
