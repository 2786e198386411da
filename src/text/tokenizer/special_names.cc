#include "text/tokenizer/special_names.h"

namespace sluice {

bool SpecialNames::Add(std::string_view name, TokenId id) {
  if (!names_.Add(name)) return false;
  ids_.push_back(id);
  initials_.set(static_cast<uint8_t>(name.front()));
  lengths_.insert(name.size());
  return true;
}

std::optional<TokenId> SpecialNames::Find(std::string_view name) const {
  const TokenId index = name.empty() ? kNoToken : names_.Find(name);
  return index == kNoToken ? std::nullopt : std::optional(ids_[index]);
}

std::optional<SpecialNames::Match> SpecialNames::Next(std::string_view text) const {
  for (size_t offset = 0; offset < text.size(); ++offset) {
    if (!initials_[static_cast<uint8_t>(text[offset])]) continue;
    for (const size_t length : lengths_) {
      const std::string_view name = text.substr(offset, length);
      if (const std::optional<TokenId> id = Find(name)) return Match{offset, name.size(), *id};
    }
  }
  return std::nullopt;
}

}  // namespace sluice
