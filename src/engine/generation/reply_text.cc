#include "engine/generation/reply_text.h"

namespace sluice::api {

ReplyText::ReplyText(const TextProcessor& processor, const Opening& opening,
                     std::vector<std::string> stop_strings)
    : tokenizer_(processor.has_tokenizer() || !stop_strings.empty() ? &processor.tokenizer()
                                                                    : nullptr),
      stops_(std::move(stop_strings)) {
  if (opening.form != Opening::Form::kPlain)
    parser_ = processor.format().NewParser(opening.form == Opening::Form::kReasoning,
                                           opening.tools.get());
}

std::vector<OutputDelta> ReplyText::Push(TokenId id, bool last) {
  if (parser_) return Filter(parser_->Push(id));
  if (tokenizer_ == nullptr || last) return {};
  return Filter({{OutputDelta::Kind::kContent, decoder_.Push(tokenizer_->Bytes(id))}});
}

std::vector<OutputDelta> ReplyText::Finish() {
  std::vector<OutputDelta> deltas =
      parser_ ? Filter(parser_->Finish())
              : Filter({{OutputDelta::Kind::kContent, decoder_.Finish()}});
  AddContent(stops_.Finish(), deltas);
  return deltas;
}

std::vector<OutputDelta> ReplyText::Filter(std::vector<OutputDelta> deltas) {
  std::vector<OutputDelta> kept;
  for (OutputDelta& delta : deltas) {
    if (delta.kind == OutputDelta::Kind::kContent) {
      AddContent(stops_.Push(delta.text), kept);
      continue;
    }
    if (delta.kind == OutputDelta::Kind::kCallStart) AddContent(stops_.Finish(), kept);
    kept.push_back(std::move(delta));
  }
  return kept;
}

void ReplyText::AddContent(std::string text, std::vector<OutputDelta>& deltas) {
  content_ += text;
  if (!text.empty()) deltas.push_back({OutputDelta::Kind::kContent, std::move(text)});
}

bool ReplyText::calls_tools() const {
  return parser_ && parser_->finish_reason() == FinishReason::kToolCalls;
}

OutputMessage ReplyText::message() const {
  OutputMessage message = parser_ ? parser_->message() : OutputMessage{};
  message.content = content_;
  return message;
}

}  // namespace sluice::api
