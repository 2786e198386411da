// An image at its place in a prompt, and the marking that makes a prompt's tokens tell images
// apart.
#pragma once

#include <algorithm>
#include <span>

#include "base/token.h"
#include "image/preprocessed_image.h"

namespace sluice {

// MarkedPrompt marks this many tokens before an image. With K3's vocabulary each holds 13 bits.
inline constexpr size_t kImageLeadTokens = 8;

// The image's embeddings take the place of a prompt's tokens from `position` on.
struct PlacedImage {
  size_t position = 0;
  PreprocessedImage preprocessed;

  size_t end() const { return position + preprocessed.tokens; }
  bool Overlaps(size_t from, size_t to) const {
    return std::max(position, from) < std::min(end(), to);
  }
};

// The prefix cache and the batching of prompts compare only tokens. So this marks each image's
// tokens with bits of its digest, and a few tokens before it too: by an image's first row, prompts
// with different images then differ in far more bits than one id could hold.
std::vector<TokenId> MarkedPrompt(std::vector<TokenId> prompt, std::span<const PlacedImage> images,
                                  size_t vocabulary, uint64_t tower_identity);

}  // namespace sluice
