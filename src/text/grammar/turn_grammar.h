// Builds the grammar of all that the model may write for a request, up to its end token. Both
// functions return null if the request sets no limit. They throw kInput for a strict schema that
// cannot be enforced in full, or that no value fits. Of other schemas they enforce what they can,
// and Grammar::unenforced lists the rest.
#pragma once

#include <memory>

#include "text/chat/chat_format.h"
#include "text/grammar/grammar.h"

namespace sluice {

std::shared_ptr<const Grammar> TurnGrammar(const ChatRequest& request,
                                           ChatFormat::Syntax syntax = ChatFormat::Syntax::kTags,
                                           const ReserveMemory& reserve = nullptr);
// Returns the grammar of a raw completion, which has no chat format around its text.
std::shared_ptr<const Grammar> TextGrammar(ResponseFormat format, const Json& schema,
                                           const ReserveMemory& reserve, bool strict);

}  // namespace sluice
