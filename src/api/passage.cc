#include "api/passage.h"

#include <algorithm>

#include "base/error.h"

namespace sluice::api {

void Passage::Append(const Lexicon& lexicon, const ChatPrompt& more) {
  auto rest = more.ids.begin();
  for (const auto& [position, image] : more.slots) {
    const VisionConfig& config = lexicon.sight().config();
    const auto slot = more.ids.begin() + static_cast<ptrdiff_t>(position);
    ids.insert(ids.end(), std::exchange(rest, slot + 1), slot);
    const size_t end =
        pictures.emplace_back(PlacedPicture{ids.size(), PictureOf(image, config.patches)}).end();
    // Checked here, since a file of a hundred bytes may stand for thousands of ids.
    if (end > lexicon.max_positions()) {
      Fail(ErrorKind::kInput,
           "{} ends at token {}, and this model takes at most {}. Send fewer or smaller images, or "
           "set --image-tokens.",
           image->name(), end, lexicon.max_positions());
    }
    ids.resize(end, config.placeholder);
  }
  ids.insert(ids.end(), rest, more.ids.end());
}

Passage PassageOf(const Lexicon& lexicon, const ChatRequest& chat) {
  // Its reason is better than the format's.
  if (std::ranges::any_of(chat.messages, &ChatMessage::HasImages)) lexicon.sight().config();
  Passage passage;
  passage.Append(lexicon, lexicon.format().Compose(chat));
  return passage;
}

Passage PassageOf(const Lexicon& lexicon, std::vector<TokenId> ids,
                  std::span<const ImagePtr> images) {
  if (images.empty()) return {std::move(ids)};
  const TokenId placeholder = lexicon.sight().config().placeholder;
  if (const auto count = std::ranges::count(ids, placeholder); count != std::ssize(images)) {
    Fail(ErrorKind::kInput,
         "a raw prompt needs one <|media_pad|> (id {}) for each image: it has {} for {}.",
         placeholder, count, images.size());
  }
  ChatPrompt prompt = {std::move(ids)};
  for (size_t at = 0; at < prompt.ids.size(); ++at) {
    if (prompt.ids[at] == placeholder) prompt.slots.push_back({at, images[prompt.slots.size()]});
  }
  Passage passage;
  passage.Append(lexicon, prompt);
  return passage;
}

}  // namespace sluice::api
