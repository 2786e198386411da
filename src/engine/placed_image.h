#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "base/token.h"
#include "image/preprocessed_image.h"

namespace sluice {

// Its embeddings take the place of a prompt's tokens from `position` on.
struct PlacedImage {
  size_t position = 0;
  PreprocessedImage preprocessed;

  size_t end() const { return position + preprocessed.tokens; }
  bool Overlaps(size_t from, size_t to) const {
    return std::max(position, from) < std::min(end(), to);
  }
};

// All that shares work between texts compares only their tokens. So those of each picture are
// marked with bits of its digest, and so are the few before it: by its first row, texts with
// different pictures differ in far more bits than one id could hold.
std::vector<TokenId> MarkedPrompt(std::vector<TokenId> prompt, std::span<const PlacedImage> images,
                                  size_t vocabulary, uint64_t tower_identity);

}  // namespace sluice
