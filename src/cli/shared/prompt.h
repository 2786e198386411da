#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "cli/commands/commands.h"
#include "cli/shared/input.h"

// From what the user gave to what the engine is asked.
namespace sluice::cli {

// Throws kUsage if it would have to wait for a terminal.
std::string ReadPromptText(const PromptArgs& args, const SizeCheck& check);
// Windows line ends are how a file was saved, not what the user meant to say.
std::string WithUnixLineEnds(std::string_view text);
void WarnOfUnreadInput(const PromptArgs& args);

// "1,2,3", with any blanks, and perhaps in brackets. Throws kUsage or kInput.
std::vector<TokenId> ParseIds(std::string_view text, size_t vocabulary);

// Each must fit what the engine's budget still leaves. Call it before that is shared out.
std::vector<ImagePtr> ReadImages(std::span<const std::string> paths, Engine& engine);

// The images come first.
ChatMessage UserMessage(std::span<const ImagePtr> images, std::string text);
ChatRequest FirstTurn(const GenerationArgs& args, ChatMessage user);

}  // namespace sluice::cli
