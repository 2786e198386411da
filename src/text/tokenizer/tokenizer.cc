#include "text/tokenizer/tokenizer.h"

#include "base/error.h"
#include "base/utf8.h"

namespace sluice {
namespace {

constexpr uint64_t kMaxFileBytes = 64 << 20;  // Published files have about 11 MB.

std::string ReadTokenizerFile(Storage& storage, const std::filesystem::path& path) {
  const std::unique_ptr<File> file = storage.Open(path);
  if (file == nullptr) {
    Fail(ErrorKind::kCheckpoint,
         "{} is missing. Text needs {} with {}, or else {}, in the model's folder. Download them "
         "from the model's repository, if it has them.",
         path.string(), kTiktokenFile, kTokenizerConfigFile, kTokenizerJsonFile);
  }
  return ReadWholeFile(*file, kMaxFileBytes);
}

}  // namespace

bool Tokenizer::Present(Storage& storage, const std::filesystem::path& folder) {
  return storage.Open(folder / kTiktokenFile) || storage.Open(folder / kTokenizerJsonFile);
}

Tokenizer Tokenizer::Load(Storage& storage, const std::filesystem::path& folder) {
  if (!storage.Open(folder / kTiktokenFile) && Present(storage, folder)) {
    return Tokenizer(JsonScheme(ReadTokenizerFile(storage, folder / kTokenizerJsonFile), folder),
                     ReadChatTemplate(storage, folder));
  }
  const std::string model = ReadTokenizerFile(storage, folder / kTiktokenFile);
  std::unique_ptr<TokenScheme> scheme =
      TiktokenScheme(model, ReadTokenizerFile(storage, folder / kTokenizerConfigFile), folder);
  return Tokenizer(std::move(scheme), ReadChatTemplate(storage, folder));
}

std::vector<TokenId> Tokenizer::Encode(std::string_view text, Mode mode) const {
  const bool specials = mode == Mode::kSpecial;
  return IsValidUtf8(text) ? scheme_->Encode(text, specials)
                           : scheme_->Encode(RepairUtf8(text), specials);
}

std::vector<TokenId> Tokenizer::EncodePrompt(std::string_view text, Mode mode) const {
  std::vector<TokenId> ids = Encode(text, mode);
  const std::optional<TokenId> first = scheme_->first_token();
  if (first && (ids.empty() || ids.front() != first)) ids.insert(ids.begin(), *first);
  return ids;
}

std::string Tokenizer::Decode(std::span<const TokenId> ids) const {
  std::string bytes;
  for (const TokenId id : ids) bytes += Bytes(id);
  return RepairUtf8(bytes);
}

}  // namespace sluice
