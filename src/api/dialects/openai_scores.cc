#include "api/dialects/openai_scores.h"

#include <algorithm>

#include <nlohmann/json.hpp>

namespace sluice::api {
namespace {

std::string_view BytesOf(TokenId id, const Lexicon& lexicon) {
  return lexicon.has_tokenizer() ? lexicon.tokenizer().Bytes(id) : "";
}

// No two tokens have the same, since they serve as keys.
std::string TokenName(TokenId id, const Lexicon& lexicon) {
  const std::string_view bytes = BytesOf(id, lexicon);
  if (bytes.empty()) return fmt::format("token_id:{}", id);
  if (IsValidUtf8(bytes)) return std::string(bytes);
  std::string name = "bytes:";
  for (const char byte : bytes) name += fmt::format("\\x{:02x}", static_cast<uint8_t>(byte));
  return name;
}

Values OddsJson(const Odds& odds, const Lexicon& lexicon) {
  const std::string_view bytes = BytesOf(odds.token, lexicon);
  return {{"token", TokenName(odds.token, lexicon)},
          {"logprob", odds.log_probability},
          {"bytes", std::vector<uint8_t>(bytes.begin(), bytes.end())}};
}

}  // namespace

Values ScoresJson(std::span<const TokenScore> scores, const Lexicon& lexicon) {
  Values all = Values::array();
  for (const TokenScore& score : scores) {
    Values& likeliest = all.emplace_back(OddsJson(score.own, lexicon))["top_logprobs"] =
        Values::array();
    for (const Odds& odds : score.likeliest) likeliest.push_back(OddsJson(odds, lexicon));
  }
  return all;
}

Values ScoreColumns::Next(const Reply& reply, bool with_prompt, size_t first,
                          const Lexicon& lexicon) {
  Values columns;
  for (const char* key : {"tokens", "token_logprobs", "top_logprobs", "text_offset"})
    columns[key] = Values::array();
  const auto add = [&](TokenId id, const TokenScore* score) {
    Values likeliest;
    if (score != nullptr) {
      for (const Odds& odds : score->likeliest)
        likeliest[TokenName(odds.token, lexicon)] = odds.log_probability;
      likeliest[TokenName(id, lexicon)] = score->own.log_probability;
    }
    columns["tokens"].push_back(TokenName(id, lexicon));
    columns["token_logprobs"].push_back(score != nullptr ? Values(score->own.log_probability)
                                                         : Values());
    columns["top_logprobs"].push_back(std::move(likeliest));
    columns["text_offset"].push_back(characters_);
    characters_ += std::ranges::count_if(BytesOf(id, lexicon),
                                         [](char byte) { return (byte & 0xC0) != 0x80; });
  };
  if (with_prompt) {
    add(reply.opening().ids.front(), nullptr);  // Nothing predicts it.
    for (const TokenScore& score : reply.prompt_scores()) add(score.own.token, &score);
  }
  for (const TokenScore& score : std::span(reply.scores()).subspan(first))
    add(score.own.token, &score);
  return columns;
}

}  // namespace sluice::api
