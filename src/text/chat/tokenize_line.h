// Tokenizes one line of the input of `sluice tokenize --jsonl`.
#pragma once

#include <string_view>
#include <vector>

#include "base/token.h"
#include "text/tokenizer/tokenizer.h"

namespace sluice {

// Returns the ids for `line`, which is {"text": "..."}, encoded in `mode`, or {"request": {...}}, a
// chat-completions body. A request wins if there are both, and other keys are ignored. Throws
// kInput, to which the caller adds the line's number. `chat_format` is as ChatFormat::Require takes
// it.
std::vector<TokenId> TokenizeLine(const Tokenizer& tokenizer, std::string_view line,
                                  Tokenizer::Mode mode = Tokenizer::Mode::kOrdinary,
                                  std::string_view chat_format = "");

}  // namespace sluice
