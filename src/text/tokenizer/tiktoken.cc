// The byte-level BPE of a tiktoken.model. The ids are the file's ranks, and then 256 special ones.

#include <algorithm>

#include "base/base64.h"
#include "base/error.h"
#include "base/numbers.h"
#include "base/utf8.h"
#include "text/tokenizer/chat_template.h"
#include "text/tokenizer/merger.h"
#include "text/tokenizer/scheme.h"
#include "text/tokenizer/special_names.h"
#include "text/tokenizer/splitter.h"

namespace sluice {
namespace {

constexpr TokenId kSpecialTokens = 256;

[[noreturn]] void FailDamaged(const std::filesystem::path& path, std::string_view fault) {
  Fail(ErrorKind::kCheckpoint, "{} is damaged: {}. Download it again.", path.string(), fault);
}

// Removes the first line from `text`, and returns it without its LF or CRLF.
std::string_view TakeLine(std::string_view& text) {
  std::string_view line = text.substr(0, text.find('\n'));
  text.remove_prefix(std::min(text.size(), line.size() + 1));
  if (line.ends_with('\r')) line.remove_suffix(1);
  return line;
}

// Parses tiktoken.model, which has a line "<bytes in base64> <rank>" for each token, in order of
// rank.
TokenTable ParseOrdinaryTokens(std::string_view contents, const std::filesystem::path& path) {
  contents = WithoutByteOrderMark(contents);
  RefuseLfsPointer(contents, path);
  // Each token's line has one space and at least six bytes.
  TokenTable tokens(
      std::min<size_t>(std::count(contents.begin(), contents.end(), ' '), contents.size() / 6));
  for (size_t number = 1; !contents.empty(); ++number) {
    const std::string_view line = TakeLine(contents);
    if (line.empty()) continue;
    const size_t space = line.find(' ');
    const std::optional<std::string> bytes = DecodeBase64(line.substr(0, space));
    if (space == 0 || space == line.npos || !bytes ||
        ParseInteger<TokenId>(line.substr(space + 1)) != tokens.size()) {
      FailDamaged(path, fmt::format("line {} is not \"<base64> {}\"", number, tokens.size()));
    }
    if (!tokens.Add(*bytes)) FailDamaged(path, fmt::format("line {} repeats a token", number));
  }
  for (int byte = 0; byte < 256; ++byte) {
    if (tokens.Find(std::string(1, static_cast<char>(byte))) == kNoToken) {
      FailDamaged(path, fmt::format("it has no token for the byte 0x{:02X}", byte));
    }
  }
  return tokens;
}

// Parses the names of the special ids, from `first_id` on, out of tokenizer_config.json. The table
// numbers them from 0.
TokenTable ParseSpecialTokens(std::string_view contents, TokenId first_id,
                              const std::filesystem::path& path) {
  RefuseLfsPointer(WithoutByteOrderMark(contents), path);
  const Json config = ParseTokenizerConfig(contents, path);
  const Json& listed = config["added_tokens_decoder"];
  if (listed.type() != Json::Type::kObject) FailDamaged(path, "it has no added_tokens_decoder");

  std::vector<std::string> names(kSpecialTokens);
  for (const Json::Member& entry : listed.members()) {
    const std::optional<TokenId> id = ParseInteger<TokenId>(entry.key);
    const Json& name = entry.value["content"];
    if (!id || name.type() != Json::Type::kString || name.text().empty()) {
      FailDamaged(path, fmt::format("added token {} needs an id and a name", QuoteJson(entry.key)));
    }
    if (*id < first_id || *id >= first_id + kSpecialTokens) {
      Fail(ErrorKind::kCheckpoint,
           "{} names the special token {}, but tiktoken.model has {} tokens, so the special ones "
           "are {} to {}. One file is cut short or from another model. Use both as they were "
           "published together.",
           path.string(), *id, first_id, first_id, first_id + kSpecialTokens - 1);
    }
    names[*id - first_id] = name.text();
  }

  TokenTable tokens(kSpecialTokens);
  for (std::string& name : names) {
    if (name.empty()) name = fmt::format("<|reserved_token_{}|>", first_id + tokens.size());
    if (!tokens.Add(name)) FailDamaged(path, fmt::format("two ids are named {}", QuoteJson(name)));
  }
  return tokens;
}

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
  TokenTable special_;  // The special tokens, numbered from 0.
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
