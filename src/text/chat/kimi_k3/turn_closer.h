// Closes an assistant's turn in Kimi K3's chat format wherever it was cut, so that a conversation
// can go on.
#pragma once

#include <span>
#include <string_view>

#include "text/chat/kimi_k3/markup.h"

namespace sluice {

// Writes what `generated` lacks to be a whole assistant message: the rest of a header that was cut,
// the closing tags, an empty response if there was none, and the end-of-message token.
// `channel` is the element that the prompt opened: "think" or "response".
void CloseTurn(const Tokenizer& tokenizer, std::string_view channel,
               std::span<const TokenId> generated, MarkupWriter& out);

}  // namespace sluice
