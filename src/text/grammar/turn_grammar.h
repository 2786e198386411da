#pragma once

#include <memory>

#include "text/chat/chat_format.h"
#include "text/grammar/grammar.h"

// All that the model may write for a request, up to its end token. Both give null if the request
// sets no limit, and throw kInput for a schema outside the subset, or one that nothing fits.
namespace sluice {

std::shared_ptr<const Grammar> TurnGrammar(const ChatRequest& request,
                                           ChatFormat::Syntax syntax = ChatFormat::Syntax::kTags,
                                           const ReserveMemory& reserve = nullptr);
// Without the chat format.
std::shared_ptr<const Grammar> TextGrammar(ResponseFormat format, const Json& schema,
                                           const ReserveMemory& reserve = nullptr);

}  // namespace sluice
