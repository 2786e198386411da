#include "api/query.h"

#include "base/error.h"
#include "base/hash.h"
#include "grammar/turn_grammar.h"
#include "text/utf8.h"

namespace sluice::api {

Opening OpenChat(const Lexicon& lexicon, ChatRequest chat, Passage passage,
                 const ReserveMemory& reserve) {
  const ChatFormat& format = lexicon.format();
  chat.effort = format.EffortFor(chat.effort);
  const bool reasons = chat.StartsInReasoning();
  Opening opening =
      OpenText(lexicon, passage.ids.empty() ? PassageOf(lexicon, chat) : std::move(passage));
  opening.form = reasons ? Opening::Form::kReasoning : Opening::Form::kResponse;
  opening.grammar = TurnGrammar(chat, format.syntax(), reserve);
  opening.promises_form = chat.response_format != ResponseFormat::kText || chat.ForcesCall();
  if (reasons) opening.thinking_budget = chat.thinking_budget;
  return opening;
}

Opening OpenText(const Lexicon& lexicon, Passage passage, ResponseFormat format,
                 const Json& schema) {
  Opening opening = {.ids = std::move(passage.ids),
                     .pictures = std::move(passage.pictures),
                     .grammar = TextGrammar(format, schema),
                     .promises_form = format != ResponseFormat::kText};
  if (lexicon.has_format()) opening.marks = lexicon.format().FindMarks(opening.ids);
  return opening;
}

Defaults SeededBy(std::string_view name, Defaults defaults) {
  if (!defaults.seeded) defaults.settings.sampling.seed = TextChecksum(name);
  return defaults;
}

void CheckSettings(const Settings& settings) {
  CheckSampling(settings.sampling);
  if (settings.stop_strings.size() > kMostStopStrings) {
    Fail(ErrorKind::kUsage, "there are {} stop strings; the limit is {}.",
         settings.stop_strings.size(), kMostStopStrings);
  }
  for (const std::string& stop : settings.stop_strings) {
    if (stop.size() > kMostStopBytes || !IsValidUtf8(stop)) {
      Fail(ErrorKind::kUsage, "a stop string must be valid UTF-8 of at most {} bytes.",
           kMostStopBytes);
    }
  }
}

}  // namespace sluice::api
