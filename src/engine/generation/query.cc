#include "engine/generation/query.h"

#include "base/error.h"
#include "base/hash.h"
#include "base/utf8.h"
#include "text/grammar/parameter_types.h"
#include "text/grammar/turn_grammar.h"

namespace sluice::api {

Opening OpenChat(const TextProcessor& processor, ChatRequest chat, TokenizedPrompt tokenized,
                 const ReserveMemory& reserve) {
  const ChatFormat& format = processor.format();
  format.CheckAnswerable(chat);
  chat.effort = format.EffortFor(chat.effort);
  const bool reasons = chat.StartsInReasoning();
  std::vector<CacheMark> cache_marks;
  if (tokenized.ids.empty()) {
    tokenized = TokenizePrompt(processor, chat);
    cache_marks = FindCacheMarks(format, chat, tokenized);
  }
  Opening opening = OpenText(processor, std::move(tokenized));
  opening.cache_marks = std::move(cache_marks);
  opening.form = reasons ? Opening::Form::kReasoning : Opening::Form::kResponse;
  opening.grammar = TurnGrammar(chat, format.syntax(), reserve);
  if (!chat.AllTools().empty() && chat.tool_choice != ToolChoice::kNone) {
    // Finding the types reads every schema, and only XML calls need them to parse an argument.
    const bool needs_types = format.syntax() == ChatFormat::Syntax::kXmlCalls;
    opening.tools =
        std::make_shared<const ToolTypes>(needs_types ? ToolTypesOf(chat) : ToolTypes());
  }
  opening.is_structured = chat.response_format != ResponseFormat::kText || chat.ForcesCall();
  if (reasons) opening.thinking_budget = chat.thinking_budget;
  return opening;
}

Opening OpenText(const TextProcessor& processor, TokenizedPrompt tokenized) {
  Opening opening = {.ids = std::move(tokenized.ids), .images = std::move(tokenized.images)};
  if (processor.has_format()) opening.marks = processor.format().FindMarks(opening.ids);
  return opening;
}

Defaults SeededBy(std::string_view name, Defaults defaults) {
  if (!defaults.seeded) defaults.settings.sampling.seed = TextChecksum(name);
  return defaults;
}

void CheckSettings(const Settings& settings) {
  CheckSampling(settings.sampling);
  if (settings.stop_strings.size() > kMaxStopStrings) {
    Fail(ErrorKind::kUsage, "there are {} stop strings; the limit is {}.",
         settings.stop_strings.size(), kMaxStopStrings);
  }
  for (const std::string& stop : settings.stop_strings) {
    if (stop.size() > kMaxStopBytes || !IsValidUtf8(stop)) {
      Fail(ErrorKind::kUsage, "a stop string must be valid UTF-8 of at most {} bytes.",
           kMaxStopBytes);
    }
  }
}

}  // namespace sluice::api
