// A prompt's token ids and its preprocessed images. Each image takes as many placeholder tokens as
// it has embeddings. Every function here throws kInput for a prompt that the model cannot take.
#pragma once

#include <span>
#include <vector>

#include "engine/generation/text_processor.h"
#include "engine/placed_image.h"

namespace sluice::api {

struct TokenizedPrompt {
  void Append(const TextProcessor& processor, const ChatPrompt& more);

  std::vector<TokenId> ids;
  std::vector<PlacedImage> images;
};

TokenizedPrompt TokenizePrompt(const TextProcessor& processor, const ChatRequest& chat);
// Tokenizes a raw prompt. If there are `images`, each takes the place of the next placeholder in
// `ids`.
TokenizedPrompt TokenizePrompt(const TextProcessor& processor, std::vector<TokenId> ids,
                               std::span<const ImagePtr> images);

}  // namespace sluice::api
