#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "base/token.h"
#include "text/chat_request.h"
#include "text/markup.h"
#include "text/tokenizer.h"

namespace sluice {

// Turns conversations into Kimi K3's prompts. The tokenizer must outlive it.
// Immutable: any number of threads may call it at once.
class ChatEncoder {
 public:
  // Throws kCheckpoint if the tokenizer lacks the format's control tokens.
  explicit ChatEncoder(const Tokenizer& tokenizer) : tokenizer_(tokenizer), control_(tokenizer) {}

  // The whole prompt, up to where the model starts to write.
  // Throws kInput if there is no telling which tool a result came from.
  std::vector<TokenId> Encode(const ChatRequest& request) const;

  // Goes on with a conversation without encoding it again, so that the model's state stays valid.
  // `generated` is all that the model wrote after the last prompt, with its stop token if it wrote
  // one; it may be cut anywhere, or empty. `effort` is that of the first prompt. Returns the ids to
  // put after `generated`: what its turn lacks to be closed, the user's message, and a new opening.
  std::vector<TokenId> EncodeNextTurn(std::span<const TokenId> generated,
                                      std::string_view user_text, Effort effort) const;

  // The ids that end the model's turn.
  std::vector<TokenId> stop_tokens() const {
    return {control_.end_of_message, control_.end_of_sequence};
  }

 private:
  const Tokenizer& tokenizer_;
  ControlTokens control_;
};

}  // namespace sluice
