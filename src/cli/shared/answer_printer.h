// Prints a reply as it is generated: the answer on standard output, and reasoning and tool calls on
// standard error. If the model has no tokenizer, it prints the token ids.
#pragma once

#include <optional>
#include <span>
#include <string_view>

#include "engine/generation/reply.h"

namespace sluice::cli {

class AnswerPrinter {
 public:
  // Sets `reply.on_progress`. The printer and `processor` must live as long as `reply` generates.
  void Follow(api::Reply& reply, const api::TextProcessor& processor);
  // Ends the last line that was printed, unless it has its line end.
  void EndLine();

 private:
  enum class Channel { kAnswer, kAside };

  void Show(std::span<const OutputDelta> deltas);
  void Show(Channel channel, std::string_view text);

  std::optional<Channel> open_line_;  // The channel whose last line has no line end yet.
  size_t shown_ids_ = 0;
};

}  // namespace sluice::cli
