#include "engine/generation/tokenized_prompt.h"

#include <algorithm>

#include "base/refusal.h"

namespace sluice::api {

void TokenizedPrompt::Append(const TextProcessor& processor, const ChatPrompt& more) {
  auto rest = more.ids.begin();
  for (const auto& [position, image] : more.slots) {
    const VisionConfig& config = processor.vision_support().config();
    const auto slot = more.ids.begin() + static_cast<ptrdiff_t>(position);
    ids.insert(ids.end(), std::exchange(rest, slot + 1), slot);
    const size_t end =
        images.emplace_back(PlacedImage{ids.size(), Preprocess(image, config.patches)}).end();
    // The length is checked before the ids are added, since a file of a hundred bytes may stand for
    // thousands of them.
    if (end > processor.max_positions()) {
      RefuseInput(
          "{} ends at token {}, and this model takes at most {}. Send fewer or smaller images, or "
          "set --image-tokens.",
          image->name(), end, processor.max_positions());
    }
    ids.resize(end, config.placeholder);
  }
  ids.insert(ids.end(), rest, more.ids.end());
}

TokenizedPrompt TokenizePrompt(const TextProcessor& processor, const ChatRequest& chat) {
  // This throws if the model's vision tower is missing or faulty. A format without images refuses
  // them itself, whatever config.json says of a tower.
  if (processor.format().has_images() &&
      std::ranges::any_of(chat.messages, &ChatMessage::HasImages))
    processor.vision_support().config();
  TokenizedPrompt tokenized;
  tokenized.Append(processor, processor.format().Compose(chat));
  return tokenized;
}

TokenizedPrompt TokenizePrompt(const TextProcessor& processor, std::vector<TokenId> ids,
                               std::span<const ImagePtr> images) {
  if (images.empty()) return {std::move(ids)};
  const TokenId placeholder = processor.vision_support().config().placeholder;
  if (const auto count = std::ranges::count(ids, placeholder); count != std::ssize(images)) {
    RefuseInput("a raw prompt needs one <|media_pad|> (id {}) for each image: it has {} for {}.",
                placeholder, count, images.size());
  }
  ChatPrompt prompt = {std::move(ids)};
  for (size_t at = 0; at < prompt.ids.size(); ++at) {
    if (prompt.ids[at] == placeholder) prompt.slots.push_back({at, images[prompt.slots.size()]});
  }
  TokenizedPrompt tokenized;
  tokenized.Append(processor, prompt);
  return tokenized;
}

}  // namespace sluice::api
