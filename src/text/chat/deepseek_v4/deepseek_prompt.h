// Writes a conversation as DeepSeek-V4's published encoder does.
#pragma once

#include <string_view>

#include "text/chat/prompt_writer.h"

namespace sluice {

inline constexpr std::string_view kDeepSeekBeginning = "<｜begin▁of▁sentence｜>",
                                  kDeepSeekEnd = "<｜end▁of▁sentence｜>",
                                  kDeepSeekUser = "<｜User｜>",
                                  kDeepSeekAssistant = "<｜Assistant｜>";

// Opens the assistant's turn, within its reasoning or after it.
void OpenDeepSeekAnswer(bool reasons, PromptWriter& out);

// Writes the whole prompt, which opens an answer unless the last message is the assistant's. Throws
// kInput for an image.
void WriteDeepSeekPrompt(const ChatRequest& request, Effort effort, PromptWriter& out);

}  // namespace sluice
