#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "cli/commands.h"
#include "engine/session.h"
#include "text/tokenizer.h"

// From what the user gave to what the engine is asked.
namespace sluice::cli {

// Throws kUsage if it would have to wait for a terminal.
std::string ReadPromptText(const PromptArgs& args);
void WarnOfUnreadInput(const PromptArgs& args);

// "1,2,3", with any blanks, and perhaps in brackets. Throws kUsage or kInput.
std::vector<TokenId> ParseIds(std::string_view text, size_t vocabulary);

// The conversation's first prompt, in the chat format.
std::vector<TokenId> EncodeFirstTurn(const Tokenizer& tokenizer, const GenerationArgs& args,
                                     std::string_view user_text);

// Throws kCheckpoint if the tokenizer is missing, or has ids that the model lacks.
Tokenizer LoadTokenizer(const Checkpoint& checkpoint);

// All but the prompt and the listeners. `tokenizer` may be null.
Request MakeRequest(const GenerationArgs& args, const Checkpoint& checkpoint,
                    const Tokenizer* tokenizer);

}  // namespace sluice::cli
