#pragma once

#include <vector>

#include "base/token.h"
#include "image/image_file.h"

namespace sluice {

// A prompt in which one placeholder stands for each image.
struct ChatPrompt {
  struct Slot {
    size_t position;
    ImagePtr image;
  };

  std::vector<TokenId> ids;
  std::vector<Slot> slots;  // In order.
};

}  // namespace sluice
