#include "text/chat/deepseek_v4/deepseek_format.h"

#include <algorithm>
#include <utility>

#include "base/refusal.h"
#include "text/chat/calls/dsml_calls.h"
#include "text/chat/deepseek_v4/deepseek_prompt.h"
#include "text/chat/marker_parser.h"

namespace sluice {
namespace {

TokenId DeepSeekMarker(const Tokenizer& tokenizer, std::string_view name) {
  if (const std::optional<TokenId> id = tokenizer.FindSpecial(name)) return *id;
  Fail(ErrorKind::kCheckpoint,
       "the tokenizer has no token {}, which the chat format deepseek-v4 needs.", name);
}

}  // namespace

DeepSeekFormat::DeepSeekFormat(const Tokenizer& tokenizer)
    : tokenizer_(tokenizer),
      control_(DeepSeekMarker(tokenizer, kDsmlMarker), DeepSeekMarker(tokenizer, "</think>"),
               kNoToken, DeepSeekMarker(tokenizer, kDeepSeekEnd)),
      user_(DeepSeekMarker(tokenizer, kDeepSeekUser)),
      assistant_(DeepSeekMarker(tokenizer, kDeepSeekAssistant)),
      think_(DeepSeekMarker(tokenizer, "<think>")) {
  DeepSeekMarker(tokenizer, kDeepSeekBeginning);
}

// DeepSeek's own default is its lowest effort. The other two ask for exhaustive reasoning.
Effort DeepSeekFormat::EffortFor(Effort asked) const {
  return asked == Effort::kDefault ? Effort::kLow : asked;
}

ChatPrompt DeepSeekFormat::Compose(const ChatRequest& request) const {
  PromptWriter out(tokenizer_);
  WriteDeepSeekPrompt(request, EffortFor(request.effort), out);
  return {out.Take()};
}

void DeepSeekFormat::CheckAnswerable(const ChatRequest& request) const {
  if (request.prefill || request.messages.empty()) return;
  if (request.messages.back().role != Role::kAssistant) return;
  RefuseInput(
      "in this model's chat format, no answer can follow the assistant's own message. Add a "
      R"(user's message, or set "partial": true on the last message to continue it.)");
}

ChatPrompt DeepSeekFormat::ComposeNextTurn(std::span<const TokenId> generated,
                                           const ChatMessage& user, Effort effort) const {
  PromptWriter out(tokenizer_);
  if (generated.empty() || generated.back() != control_.end_of_message) {
    if (effort != Effort::kNone && std::ranges::count(generated, control_.close) == 0)
      out.Markup("</think>");
    out.Markup(kDeepSeekEnd);
  }
  out.Markup(kDeepSeekUser);
  out.Text(TextOf(user));
  OpenDeepSeekAnswer(effort != Effort::kNone, out);
  return {out.Take()};
}

void DeepSeekFormat::DropOldReasoning(std::vector<TokenId>& prompt) const {
  const TokenId opening[] = {assistant_, think_};
  const auto turn =
      std::search(prompt.begin(), prompt.end(), std::begin(opening), std::end(opening));
  const auto end = std::find(turn, prompt.end(), control_.end_of_message);
  // The new turn's own <think> is not followed by an end token, and must stay.
  if (end == prompt.end()) return;
  const auto think = turn + 1, close = std::find(think, end, control_.close);
  if (close == end) {
    *think = control_.close;  // The model answered without leaving its reasoning.
  } else {
    prompt.erase(think, close);
  }
}

TurnMarks DeepSeekFormat::FindMarks(std::span<const TokenId> prompt) const {
  TurnMarks marks;
  bool first = true;
  for (size_t i = 0; i < prompt.size(); ++i) {
    // The next turn's prompt may have </think> where this one has <think>.
    if (prompt[i] == assistant_) marks.history_end = i + 1;
    if (prompt[i] != user_) continue;
    if (std::exchange(first, false) && i > 1) marks.system_end = i;
    marks.last_message = i > 1 ? i : 0;
  }
  if (prompt.empty() || prompt.back() != think_) marks.history_end = 0;
  return marks;
}

std::unique_ptr<TurnParser> DeepSeekFormat::NewParser(bool thinking,
                                                      const ToolTypes* /*tools*/) const {
  MarkerSyntax syntax = {
      .new_reader = NewDsmlCallReader, .call_start = 't', .call_lead = "<", .pads_markers = false};
  return std::make_unique<MarkerParser>(tokenizer_, control_, std::move(syntax), thinking);
}

}  // namespace sluice
