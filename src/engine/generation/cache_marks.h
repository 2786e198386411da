// Finds where in a chat's tokens the parts end that the client has marked with `cache_control`.
#pragma once

#include <vector>

#include "engine/generation/tokenized_prompt.h"

namespace sluice::api {

// Each mark costs one more encoding of the chat. Anthropic's protocol has the same limit.
inline constexpr size_t kMaxCacheMarks = 4;

struct CacheMark {
  size_t position = 0;        // Every prompt that has the marked part begins with so many tokens.
  bool ends_message = false;  // Whether the part is the last of its message.
};

// Returns the last kMaxCacheMarks marks of `chat`'s messages, and any of its tools, in the order of
// their positions. `prompt` must be what TokenizePrompt makes of `chat`, which is changed only for
// the duration of the call.
std::vector<CacheMark> FindCacheMarks(const ChatFormat& format, ChatRequest& chat,
                                      const TokenizedPrompt& prompt);

}  // namespace sluice::api
