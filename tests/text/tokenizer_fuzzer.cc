// Any bytes, as text, as a text file, and as any of a tokenizer's files.

#include "base/error.h"
#include "base/terminal.h"
#include "base/utf8.h"
#include "os/text_file.h"
#include "vocabulary.h"

namespace sluice {
namespace {

void CheckRoundTrip(const Tokenizer& tokenizer, std::string_view bytes) {
  const std::string text = RepairUtf8(bytes);
  const std::vector<TokenId> ordinary = tokenizer.Encode(bytes);
  SLUICE_CHECK(tokenizer.Decode(ordinary) == text);
  for (const TokenId id : ordinary) SLUICE_CHECK(id >= 0 && !tokenizer.IsSpecial(id));
  SLUICE_CHECK(tokenizer.Decode(tokenizer.Encode(bytes, Tokenizer::Mode::kSpecial)) == text);
}

void CheckTextFile(std::string_view bytes) {
  try {
    SLUICE_CHECK(IsValidUtf8(DecodeTextFile(bytes, "input")));
  } catch (const Error& error) {
    SLUICE_CHECK(error.kind() == ErrorKind::kInput);
  }
}

void CheckTokenizerFiles(std::string_view model, std::string_view config, std::string_view text) {
  try {
    CheckRoundTrip(Tokenizer(TiktokenScheme(model, config, "m")), text);
  } catch (const Error& error) {
    SLUICE_CHECK(error.kind() == ErrorKind::kCheckpoint);
  }
}

// The bytes go between two sound halves of a tokenizer.json, and into its pattern.
void CheckTokenizerJson(std::string_view bytes) {
  const std::string_view first = bytes.substr(0, bytes.find('\n'));
  const std::string json = fmt::format(
      R"({{"pre_tokenizer": {{"type": "Sequence", "pretokenizers": [
            {{"type": "Split", "behavior": "Isolated", "pattern": {{"Regex": "a+|{}"}}}},
            {{"type": "ByteLevel", "add_prefix_space": false}}]}},
          "model": {{"type": "BPE", "vocab": {{"a": 0, "b": 1, "ab": 2}}, "merges": ["a b"]}},
          "added_tokens": [{{"id": 3, "content": "<s>"}}]{}}})",
      first, bytes.substr(first.size()));
  try {
    const Tokenizer tokenizer(JsonScheme(json, ""));
    SLUICE_CHECK(IsValidUtf8(tokenizer.Decode(tokenizer.EncodePrompt(bytes))));
  } catch (const Error& error) {
    SLUICE_CHECK(error.kind() == ErrorKind::kCheckpoint || error.kind() == ErrorKind::kInput);
  }
}

void Check(std::string_view bytes) {
  static const Tokenizer tokenizer =
      test::MakeTokenizer({"aa", "ab", "aab", "aaaa", "aaaaaaaa", "aaaaaaaaaaaa", "  ", "\n\n",
                           "\xEF\xBF", "\xBD\xEF"});
  static const std::string model = test::ModelFile();

  // Loading is slow beside the rest, so the input has to ask for it.
  if (bytes.starts_with("model")) {
    const std::string extended = model + std::string(bytes.substr(5));
    CheckTokenizerFiles(extended, R"({"added_tokens_decoder": {}})", bytes);
  } else if (bytes.starts_with("config")) {
    CheckTokenizerFiles(model, R"({"added_tokens_decoder":)" + std::string(bytes.substr(6)), bytes);
  } else if (bytes.starts_with("json")) {
    CheckTokenizerJson(bytes.substr(4));
  }
  CheckRoundTrip(tokenizer, bytes);
  CheckTextFile(bytes);
  const std::string shown = SafeForTerminal(bytes);
  SLUICE_CHECK(shown.find_first_of("\r\x1B") == std::string::npos);
  SLUICE_CHECK(IsValidUtf8(shown) && SafeForTerminal(shown) == shown);
}

}  // namespace
}  // namespace sluice

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  sluice::Check({reinterpret_cast<const char*>(data), size});
  return 0;
}
