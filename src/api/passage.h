#pragma once

#include <span>
#include <vector>

#include "api/lexicon.h"
#include "engine/placed_picture.h"

namespace sluice::api {

// A prompt's tokens, with as many for each image as it has embeddings. All here throw kInput.
struct Passage {
  void Append(const Lexicon& lexicon, const ChatPrompt& more);

  std::vector<TokenId> ids;
  std::vector<PlacedPicture> pictures;
};

Passage PassageOf(const Lexicon& lexicon, const ChatRequest& chat);
// If there are images, each takes the place of the next placeholder.
Passage PassageOf(const Lexicon& lexicon, std::vector<TokenId> ids,
                  std::span<const ImagePtr> images);

}  // namespace sluice::api
