#include "text/tokenizer/tiktoken_files.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <optional>
#include <string>
#include <vector>

#include "base/error.h"
#include "base/json/json.h"
#include "base/utf8.h"
#include "os/storage.h"

namespace sluice {
namespace {

constexpr TokenId kSpecialTokens = 256;

[[noreturn]] void FailDamaged(const std::filesystem::path& path, std::string_view fault) {
  Fail(ErrorKind::kCheckpoint, "{} is damaged: {}. Download it again.", path.string(), fault);
}

std::optional<TokenId> ParseId(std::string_view digits) {
  TokenId id = 0;
  const char* end = digits.data() + digits.size();
  const std::from_chars_result result = std::from_chars(digits.data(), end, id);
  if (result.ec != std::errc() || result.ptr != end) return std::nullopt;
  return id;
}

bool DecodeBase64(std::string_view text, std::string& bytes) {
  static constexpr std::array<int, 256> kValues = [] {
    constexpr std::string_view kDigits =
        "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    std::array<int, 256> values{};
    values.fill(-1);
    for (int i = 0; i < 64; ++i) values[static_cast<uint8_t>(kDigits[i])] = i;
    return values;
  }();

  if (text.size() % 4 != 0) return false;
  for (int i = 0; i < 2 && text.ends_with('='); ++i) text.remove_suffix(1);
  bytes.clear();
  uint32_t bits = 0;
  int bit_count = 0;
  for (const char digit : text) {
    const int value = kValues[static_cast<uint8_t>(digit)];
    if (value < 0) return false;
    bits = bits << 6 | value;
    bit_count += 6;
    if (bit_count >= 8) {
      bit_count -= 8;
      bytes += static_cast<char>(bits >> bit_count);
    }
  }
  return true;
}

// Removes the first line from `text`, and returns it without its LF or CRLF.
std::string_view TakeLine(std::string_view& text) {
  std::string_view line = text.substr(0, text.find('\n'));
  text.remove_prefix(std::min(text.size(), line.size() + 1));
  if (line.ends_with('\r')) line.remove_suffix(1);
  return line;
}

}  // namespace

TokenTable ParseOrdinaryTokens(std::string_view contents, const std::filesystem::path& path) {
  contents = WithoutByteOrderMark(contents);
  RefuseLfsPointer(contents, path);
  // Each token's line has one space and at least six bytes.
  TokenTable tokens(
      std::min<size_t>(std::count(contents.begin(), contents.end(), ' '), contents.size() / 6));
  std::string bytes;
  for (size_t number = 1; !contents.empty(); ++number) {
    const std::string_view line = TakeLine(contents);
    if (line.empty()) continue;
    const size_t space = line.find(' ');
    if (space == 0 || space == std::string_view::npos ||
        !DecodeBase64(line.substr(0, space), bytes) ||
        ParseId(line.substr(space + 1)) != tokens.size()) {
      FailDamaged(path, fmt::format("line {} is not \"<base64> {}\"", number, tokens.size()));
    }
    if (!tokens.Add(bytes)) FailDamaged(path, fmt::format("line {} repeats a token", number));
  }
  for (int byte = 0; byte < 256; ++byte) {
    if (tokens.Find(std::string(1, static_cast<char>(byte))) == kNoToken) {
      FailDamaged(path, fmt::format("it has no token for the byte 0x{:02X}", byte));
    }
  }
  return tokens;
}

TokenTable ParseSpecialTokens(std::string_view contents, TokenId first_id,
                              const std::filesystem::path& path) {
  RefuseLfsPointer(WithoutByteOrderMark(contents), path);
  Json config;
  try {
    config = ParseJson(contents);
  } catch (const Error& error) {
    Fail(ErrorKind::kCheckpoint, "{} is damaged. {} Download it again.", path.string(),
         error.what());
  }
  const Json& listed = config["added_tokens_decoder"];
  if (listed.type() != Json::Type::kObject) FailDamaged(path, "it has no added_tokens_decoder");

  std::vector<std::string> names(kSpecialTokens);
  for (const Json::Member& entry : listed.members()) {
    const std::optional<TokenId> id = ParseId(entry.key);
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

}  // namespace sluice
