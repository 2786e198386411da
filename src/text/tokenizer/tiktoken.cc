// Kimi's byte-level BPE. The ids are the ranks of tiktoken.model and then 256 special ones.

#include "text/tokenizer/merger.h"
#include "text/tokenizer/scheme.h"
#include "text/tokenizer/special_names.h"
#include "text/tokenizer/splitter.h"
#include "text/tokenizer/tiktoken_files.h"

namespace sluice {
namespace {

class Tiktoken final : public TokenScheme {
 public:
  Tiktoken(TokenTable ordinary, TokenTable special)
      : ordinary_(std::move(ordinary)), special_(std::move(special)), names_(special_.size()) {
    for (TokenId i = 0; i < special_.size(); ++i)
      names_.Add(special_.Bytes(i), ordinary_.size() + i);
  }

  TokenId size() const override { return ordinary_.size() + special_.size(); }

  std::vector<TokenId> Encode(std::string_view text, bool with_specials) const override {
    Merger merger(ordinary_, text.size());
    for (std::string_view part : CutLongText(text)) {
      while (const auto match = with_specials ? names_.Next(part) : std::nullopt) {
        AddPieces(part.substr(0, match->offset), merger);
        merger.AddToken(match->id);
        part.remove_prefix(match->offset + match->length);
      }
      AddPieces(part, merger);
    }
    return std::move(merger).Take();
  }

  std::string_view Bytes(TokenId id) const override {
    return IsSpecial(id) ? special_.Bytes(id - ordinary_.size()) : ordinary_.Bytes(id);
  }
  bool IsSpecial(TokenId id) const override { return id >= ordinary_.size(); }
  std::optional<TokenId> FindSpecial(std::string_view name) const override {
    return names_.Find(name);
  }

 private:
  static void AddPieces(std::string_view text, Merger& merger) {
    while (!text.empty()) {
      const size_t length = FirstPieceLength(text);
      merger.AddPiece({text.data(), length});
      text.remove_prefix(length);
    }
  }

  TokenTable ordinary_;
  TokenTable special_;  // Numbered from 0.
  SpecialNames names_;
};

}  // namespace

std::unique_ptr<TokenScheme> TiktokenScheme(std::string_view model, std::string_view config,
                                            const std::filesystem::path& folder) {
  TokenTable ordinary = ParseOrdinaryTokens(model, folder / kTiktokenFile);
  TokenTable special = ParseSpecialTokens(config, ordinary.size(), folder / kTokenizerConfigFile);
  return std::make_unique<Tiktoken>(std::move(ordinary), std::move(special));
}

}  // namespace sluice
