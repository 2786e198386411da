#include "cli/answer_printer.h"

#include <algorithm>

#include "cli/console.h"

namespace sluice::cli {

AnswerPrinter::AnswerPrinter(Options options) : options_(std::move(options)) {
  if (options_.chat) parser_.emplace(*options_.tokenizer, options_.thinking);
}

void AnswerPrinter::Push(TokenId id) {
  if (parser_) {
    Show(parser_->Push(id));
  } else if (options_.tokenizer == nullptr) {
    Show(Channel::kAnswer, fmt::format("{}{}", open_line_ ? "," : "", id));
  } else if (std::ranges::count(options_.hidden, id) == 0) {
    ShowRaw(decoder_.Push(options_.tokenizer->Bytes(id)));
  }
}

void AnswerPrinter::Finish() {
  parser_ ? Show(parser_->Finish()) : ShowRaw(decoder_.Finish());
  EndLine();
}

void AnswerPrinter::Show(const std::vector<OutputDelta>& deltas) {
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

void AnswerPrinter::ShowRaw(const std::string& text) {
  raw_message_.content += text;
  Show(Channel::kAnswer, text);
}

void AnswerPrinter::Show(Channel channel, std::string_view text) {
  if (options_.silent || text.empty()) return;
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
