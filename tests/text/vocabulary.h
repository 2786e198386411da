#pragma once

// Vocabularies built in memory, for the tests and the fuzzers.

#include <algorithm>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include <fmt/format.h>

#include "text/tokenizer/tokenizer.h"

namespace sluice::test {

inline std::string Base64(std::string_view bytes) {
  constexpr std::string_view kDigits =
      "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  std::string text;
  for (size_t at = 0; at < bytes.size(); at += 3) {
    const size_t count = std::min<size_t>(3, bytes.size() - at);
    uint32_t bits = 0;
    for (size_t i = 0; i < count; ++i) bits |= static_cast<uint8_t>(bytes[at + i]) << (16 - 8 * i);
    for (size_t i = 0; i < 4; ++i) text += i <= count ? kDigits[bits >> (18 - 6 * i) & 63] : '=';
  }
  return text;
}

// A tiktoken.model in which each byte is its own id, and `merged` follow from 256 on.
inline std::string ModelFile(const std::vector<std::string>& merged = {}) {
  std::string file;
  int rank = 0;
  const auto add = [&](std::string_view token) {
    file += fmt::format("{} {}\n", Base64(token), rank++);
  };
  while (rank < 256) add(std::string(1, static_cast<char>(rank)));
  for (const std::string& token : merged) add(token);
  return file;
}

// A tokenizer_config.json that gives `names` to the ids from `first_id` on.
inline std::string ConfigFile(size_t first_id, const std::vector<std::string>& names = {
                                                   "[BOS]", "[EOS]", "<|end_of_msg|>", "<|open|>",
                                                   "<|close|>", "<|sep|>"}) {
  std::string entries;
  for (const std::string& name : names) {
    if (!entries.empty()) entries += ",\n";
    entries += fmt::format(R"("{}": {{"content": "{}"}})", first_id++, name);
  }
  return R"({"added_tokens_decoder": {)" + entries + "}}\n";
}

inline Tokenizer MakeTokenizer(const std::vector<std::string>& merged = {}) {
  return Tokenizer(TiktokenScheme(ModelFile(merged), ConfigFile(256 + merged.size()), "m"));
}

}  // namespace sluice::test
