#pragma once

#include <span>
#include <vector>

#include "engine/generation/text_processor.h"
#include "engine/placed_image.h"

namespace sluice::api {

// A prompt's tokens, with as many for each image as it has embeddings. All here throw kInput.
struct TokenizedPrompt {
  void Append(const TextProcessor& processor, const ChatPrompt& more);

  std::vector<TokenId> ids;
  std::vector<PlacedImage> images;
};

TokenizedPrompt TokenizePrompt(const TextProcessor& processor, const ChatRequest& chat);
// If there are images, each takes the place of the next placeholder.
TokenizedPrompt TokenizePrompt(const TextProcessor& processor, std::vector<TokenId> ids,
                               std::span<const ImagePtr> images);

}  // namespace sluice::api
