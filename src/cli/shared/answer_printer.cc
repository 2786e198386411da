#include "cli/shared/answer_printer.h"

#include "cli/shared/console.h"

namespace sluice::cli {

void AnswerPrinter::Follow(api::Reply& reply, const api::TextProcessor& processor) {
  reply.on_progress = [this, &reply, &processor](std::span<const OutputDelta> deltas) {
    Show(deltas);
    for (; !processor.has_tokenizer() && shown_ids_ < reply.tokens().size(); ++shown_ids_) {
      Show(Channel::kAnswer,
           fmt::format("{}{}", shown_ids_ > 0 ? "," : "", reply.tokens()[shown_ids_]));
    }
  };
}

void AnswerPrinter::Show(std::span<const OutputDelta> deltas) {
  for (const OutputDelta& delta : deltas) {
    if (delta.kind == OutputDelta::Kind::kCallStart) {
      EndLine();
      Show(Channel::kAside, fmt::format("[tool call] {} ", delta.text));
    } else {
      Show(delta.kind == OutputDelta::Kind::kContent ? Channel::kAnswer : Channel::kAside,
           delta.text);
    }
  }
}

void AnswerPrinter::Show(Channel channel, std::string_view text) {
  if (open_line_ != channel) EndLine();
  channel == Channel::kAnswer ? Print(text) : PrintAside(text);
  open_line_ = channel;
  if (text.back() == '\n') open_line_.reset();
}

void AnswerPrinter::EndLine() {
  if (open_line_) *open_line_ == Channel::kAnswer ? Print("\n") : PrintAside("\n");
  open_line_.reset();
}

}  // namespace sluice::cli
