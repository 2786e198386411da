#include "engine/placed_image.h"

#include "base/hash.h"

namespace sluice {

std::vector<TokenId> MarkedPrompt(std::vector<TokenId> prompt, std::span<const PlacedImage> images,
                                  size_t vocabulary, uint64_t tower_identity) {
  for (const PlacedImage& placed : images) {
    const std::string_view digest = placed.preprocessed.digest;
    const size_t half = digest.size() / 2;
    const uint64_t seeds[] = {TextChecksum(digest.substr(0, half)),
                              TextChecksum(digest.substr(half))};
    for (size_t at = placed.position - std::min(placed.position, kImageLeadTokens);
         at < placed.end(); ++at) {
      const uint64_t earlier = Scramble(tower_identity + at) ^ static_cast<uint32_t>(prompt[at]);
      prompt[at] =
          Marked(Unmarked(prompt[at], vocabulary), Scramble(seeds[at % 2] ^ earlier), vocabulary);
    }
  }
  return prompt;
}

}  // namespace sluice
