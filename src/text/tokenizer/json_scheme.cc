// The byte-level BPE of Hugging Face's tokenizer.json.

#include <algorithm>
#include <array>
#include <string>

#include "base/error.h"
#include "base/utf8.h"
#include "os/storage.h"
#include "text/tokenizer/merge_list.h"
#include "text/tokenizer/pre_tokenizer.h"
#include "text/tokenizer/scheme.h"
#include "text/tokenizer/special_names.h"

namespace sluice {
namespace {

// Returns the bytes of a token. The file spells each visible byte of Latin-1 as itself, and the
// others as U+0100 and up. The result is empty if `spelling` has any other character.
std::string Unspelled(std::string_view spelling) {
  static constexpr auto kBytes = [] {
    std::array<int, 0x800> bytes{};
    bytes.fill(-1);
    for (int byte = 0, hidden = 0x100; byte < 0x100; ++byte) {
      const bool visible = (byte > 0x20 && byte < 0x7f) || (byte > 0xa0 && byte != 0xad);
      bytes[visible ? byte : hidden++] = byte;
    }
    return bytes;
  }();
  std::string bytes;
  while (!spelling.empty()) {
    const Utf8Char next = ReadUtf8(spelling);
    if (next.code >= kBytes.size() || kBytes[next.code] < 0) return "";
    bytes += static_cast<char>(kBytes[next.code]);
    spelling.remove_prefix(next.bytes);
  }
  return bytes;
}

class JsonBpe final : public TokenScheme {
 public:
  explicit JsonBpe(const Field& root)
      : pre_tokenizer_(root),
        table_(root["model"]["vocab"].Required(Json::Type::kObject).members().size()),
        all_names_(root["added_tokens"].value().items().size()),
        plain_names_(root["added_tokens"].value().items().size()) {
    const Field model = root["model"];
    if (model["type"].String() != "BPE") model["type"].Reject("BPE");
    for (const char* key : {"continuing_subword_prefix", "end_of_word_suffix"}) {
      if (!model[key].String().empty()) model[key].Reject("empty");
    }
    takes_whole_pieces_ = model["ignore_merges"].IsTrue();
    ReadVocabulary(model["vocab"]);
    for (const Field& token : root["added_tokens"].Items()) ReadAddedToken(token);
    ReadMerges(model["merges"]);
    ReadFirstToken(root["post_processor"]);
  }

  TokenId size() const override { return static_cast<TokenId>(tokens_.size()); }

  std::vector<TokenId> Encode(std::string_view text, bool with_specials) const override {
    std::vector<TokenId> ids;
    const PreTokenizer::Sink add = [&](std::string_view piece) { AddPiece(piece, ids); };
    while (const auto match = (with_specials ? all_names_ : plain_names_).Next(text)) {
      pre_tokenizer_.Split(text.substr(0, match->offset), add);
      ids.push_back(match->id);
      text.remove_prefix(match->offset + match->length);
    }
    pre_tokenizer_.Split(text, add);
    return ids;
  }

  std::string_view Bytes(TokenId id) const override { return tokens_[id].bytes; }
  bool IsSpecial(TokenId id) const override { return tokens_[id].special; }
  std::optional<TokenId> FindSpecial(std::string_view name) const override {
    return all_names_.Find(name);
  }
  std::optional<TokenId> first_token() const override { return first_token_; }

 private:
  struct Token {
    std::string bytes;
    bool special = false;
  };

  // Reads an id, and grows `tokens_` to hold it.
  TokenId Place(const Field& id) {
    constexpr int64_t kMaxId = 1 << 21;
    const auto place = static_cast<size_t>(id.Integer(0, kMaxId));
    tokens_.resize(std::max(tokens_.size(), place + 1));
    return static_cast<TokenId>(place);
  }

  TokenId IdOf(std::string_view bytes) const {
    const TokenId index = bytes.empty() ? kNoToken : table_.Find(bytes);
    return index == kNoToken ? kNoToken : table_ids_[index];
  }

  void ReadVocabulary(const Field& vocabulary) {
    for (const auto& [spelling, value] : vocabulary.value().members()) {
      const TokenId id = Place({value, "each id in model.vocab"});
      tokens_[id].bytes = Unspelled(spelling);
      if (!tokens_[id].bytes.empty() && table_.Add(tokens_[id].bytes)) table_ids_.push_back(id);
    }
  }

  // Some markers, such as Qwen's <think> and DeepSeek's ｜DSML｜, are not called special in the
  // file. They count as special here, so that a message cannot forge them either.
  void ReadAddedToken(const Field& token) {
    for (const char* key : {"single_word", "lstrip", "rstrip"}) {
      if (token[key].IsTrue()) token[key].Reject("false");
    }
    const TokenId id = Place(token["id"]);
    const std::string name = token["content"].String();
    if (name.empty() || !all_names_.Add(name, id))
      token["content"].Reject("a name that no other token has");
    const bool is_marker = name.starts_with('<') || name.starts_with("｜");
    tokens_[id] = {name, token["special"].IsTrue() || is_marker};
    if (!tokens_[id].special) plain_names_.Add(name, id);
  }

  void ReadMerges(const Field& merges) {
    for (const Json& merge : merges.Required(Json::Type::kArray).items()) {
      const std::string_view both = merge.text();
      const size_t space = std::min(both.find(' '), both.size());
      const bool listed = merge.items().size() == 2;
      const std::string left = Unspelled(listed ? merge.items()[0].text() : both.substr(0, space));
      const std::string right = Unspelled(listed ? merge.items()[1].text()
                                                 : both.substr(std::min(space + 1, both.size())));
      const TokenId ids[] = {IdOf(left), IdOf(right), IdOf(left + right)};
      if (std::ranges::count(ids, kNoToken) != 0)
        merges.Reject("pairs of tokens that make a token");
      merges_.Add(ids[0], ids[1], ids[2]);
    }
  }

  void ReadFirstToken(const Field& processor) {
    for (const Field& each : processor["processors"].Items()) ReadFirstToken(each);
    const std::vector<Field> parts = processor["single"].Items();
    if (!parts.empty())
      first_token_ = all_names_.Find(parts.front()["SpecialToken"]["id"].String());
  }

  // A byte that has no token is dropped, as Hugging Face's tokenizers drop it.
  void AddPiece(std::string_view piece, std::vector<TokenId>& ids) const {
    if (const TokenId whole = takes_whole_pieces_ ? IdOf(piece) : kNoToken; whole != kNoToken)
      return ids.push_back(whole);
    const size_t first = ids.size();
    for (const char& byte : piece) {
      if (const TokenId id = IdOf({&byte, 1}); id != kNoToken) ids.push_back(id);
    }
    merges_.Apply(ids, first);
  }

  PreTokenizer pre_tokenizer_;
  std::vector<Token> tokens_;
  TokenTable table_;
  std::vector<TokenId> table_ids_;
  // All added tokens, and those of them that ordinary text may give.
  SpecialNames all_names_, plain_names_;
  MergeList merges_;
  bool takes_whole_pieces_ = false;
  std::optional<TokenId> first_token_;
};

}  // namespace

std::unique_ptr<TokenScheme> JsonScheme(std::string_view json,
                                        const std::filesystem::path& folder) {
  const std::filesystem::path path = folder / kTokenizerJsonFile;
  RefuseLfsPointer(WithoutByteOrderMark(json), path);
  try {
    const Json root = ParseJson(json);
    return std::make_unique<JsonBpe>(Field(root, ""));
  } catch (const Error& error) {
    Fail(ErrorKind::kCheckpoint, "{} is damaged, or not a byte-level BPE that Sluice reads: {}",
         path.string(), error.what());
  }
}

}  // namespace sluice
