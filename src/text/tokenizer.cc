#include "text/tokenizer.h"

#include <functional>
#include <memory>
#include <set>
#include <utility>

#include "base/error.h"
#include "text/merger.h"
#include "text/splitter.h"
#include "text/tokenizer_files.h"
#include "text/utf8.h"

namespace sluice {
namespace {

constexpr std::string_view kModelFile = "tiktoken.model";
constexpr std::string_view kConfigFile = "tokenizer_config.json";
constexpr uint64_t kMaxFileBytes = 64 << 20;  // Kimi K3's larger file has 2.8 MB.

std::string ReadTokenizerFile(Storage& storage, const std::filesystem::path& path) {
  const std::unique_ptr<File> file = storage.Open(path);
  if (file == nullptr) {
    Fail(ErrorKind::kCheckpoint,
         "{} is missing. Text needs {} and {} in the model's folder. Download them from the "
         "model's repository.",
         path.string(), kModelFile, kConfigFile);
  }
  return ReadWholeFile(*file, kMaxFileBytes);
}

void AddPieces(std::string_view text, Merger& merger) {
  while (!text.empty()) {
    const size_t length = FirstPieceLength(text);
    merger.AddPiece({text.data(), length});
    text.remove_prefix(length);
  }
}

}  // namespace

bool Tokenizer::Present(Storage& storage, const std::filesystem::path& folder) {
  return storage.Open(folder / kModelFile) != nullptr;
}

Tokenizer Tokenizer::Load(Storage& storage, const std::filesystem::path& folder) {
  const std::string model = ReadTokenizerFile(storage, folder / kModelFile);
  const std::string config = ReadTokenizerFile(storage, folder / kConfigFile);
  return FromContents(model, config, folder);
}

Tokenizer Tokenizer::FromContents(std::string_view model, std::string_view config,
                                  const std::filesystem::path& folder) {
  TokenTable ordinary = ParseOrdinaryTokens(model, folder / kModelFile);
  TokenTable special = ParseSpecialTokens(config, ordinary.size(), folder / kConfigFile);
  return {std::move(ordinary), std::move(special)};
}

Tokenizer::Tokenizer(TokenTable ordinary, TokenTable special)
    : ordinary_(std::move(ordinary)), special_(std::move(special)) {
  std::set<size_t, std::greater<>> lengths;
  for (TokenId i = 0; i < special_.size(); ++i) {
    const std::string_view name = special_.Bytes(i);
    name_initials_.set(static_cast<uint8_t>(name.front()));
    lengths.insert(name.size());
  }
  name_lengths_.assign(lengths.begin(), lengths.end());
}

std::vector<TokenId> Tokenizer::Encode(std::string_view text, Mode mode) const {
  std::string repaired;
  if (!IsValidUtf8(text)) {
    repaired = RepairUtf8(text);
    text = repaired;
  }
  Merger merger(ordinary_, text.size());
  for (std::string_view part : CutLongText(text)) {
    while (mode == Mode::kSpecial) {
      const std::optional<SpecialMatch> match = NextSpecial(part);
      if (!match) break;
      AddPieces(part.substr(0, match->offset), merger);
      merger.AddToken(match->id);
      part.remove_prefix(match->offset + Bytes(match->id).size());
    }
    AddPieces(part, merger);
  }
  return std::move(merger).Take();
}

std::string_view Tokenizer::Bytes(TokenId id) const {
  if (id < 0 || id >= size()) return {};
  return IsSpecial(id) ? special_.Bytes(id - ordinary_.size()) : ordinary_.Bytes(id);
}

std::string Tokenizer::Decode(std::span<const TokenId> ids) const {
  std::string bytes;
  for (const TokenId id : ids) bytes += Bytes(id);
  return RepairUtf8(bytes);
}

std::optional<TokenId> Tokenizer::FindSpecial(std::string_view name) const {
  const TokenId index = name.empty() ? kNoToken : special_.Find(name);
  if (index == kNoToken) return std::nullopt;
  return ordinary_.size() + index;
}

std::optional<Tokenizer::SpecialMatch> Tokenizer::NextSpecial(std::string_view text) const {
  for (size_t offset = 0; offset < text.size(); ++offset) {
    if (!name_initials_[static_cast<uint8_t>(text[offset])]) continue;
    for (const size_t length : name_lengths_) {
      if (const std::optional<TokenId> id = FindSpecial(text.substr(offset, length))) {
        return SpecialMatch{offset, *id};
      }
    }
  }
  return std::nullopt;
}

}  // namespace sluice
