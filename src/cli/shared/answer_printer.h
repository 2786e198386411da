#pragma once

#include <optional>
#include <span>
#include <string_view>

#include "engine/generation/reply.h"

namespace sluice::cli {

// Shows a reply as it comes: the answer on standard output, and reasoning and tool calls beside it
// on standard error. Without a tokenizer it shows the ids.
class AnswerPrinter {
 public:
  void Follow(api::Reply& reply, const api::TextProcessor& processor);
  void EndLine();

 private:
  enum class Channel { kAnswer, kAside };

  void Show(std::span<const OutputDelta> deltas);
  void Show(Channel channel, std::string_view text);

  std::optional<Channel> open_line_;
  size_t shown_ids_ = 0;
};

}  // namespace sluice::cli
