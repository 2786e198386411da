#include "api/dialects/openai_scores.h"

#include <algorithm>
#include <utility>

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

Values ScoreJson(const TokenScore& score, const Lexicon& lexicon) {
  Values json = OddsJson(score.own, lexicon);
  Values& likeliest = json["top_logprobs"] = Values::array();
  for (const Odds& odds : score.likeliest) likeliest.push_back(OddsJson(odds, lexicon));
  return json;
}

Values ScoresJson(std::span<const TokenScore> scores, const Lexicon& lexicon) {
  Values all = Values::array();
  for (const TokenScore& score : scores) all.push_back(ScoreJson(score, lexicon));
  return all;
}

Values ScoreColumns::Cell(const Reply& reply, bool with_prompt, Column column, size_t row,
                          const Lexicon& lexicon) {
  const size_t prompt_rows = PromptRows(reply, with_prompt);
  // Nothing predicts the prompt's first token, so it has no score.
  const TokenScore* score = row >= prompt_rows ? &reply.scores()[row - prompt_rows]
                            : row > 0          ? &reply.prompt_scores()[row - 1]
                                               : nullptr;
  const TokenId id = score != nullptr ? score->own.token : reply.opening().ids.front();
  if (column == kTokens) return TokenName(id, lexicon);
  if (column == kOffsets) {
    const size_t characters = std::ranges::count_if(
        BytesOf(id, lexicon), [](char byte) { return (byte & 0xC0) != 0x80; });
    return std::exchange(characters_, characters_ + characters);
  }
  if (score == nullptr) return nullptr;
  if (column == kOwn) return score->own.log_probability;
  Values likeliest;
  for (const Odds& odds : score->likeliest)
    likeliest[TokenName(odds.token, lexicon)] = odds.log_probability;
  likeliest[TokenName(id, lexicon)] = score->own.log_probability;
  return likeliest;
}

Values ScoreColumns::Next(const Reply& reply, bool with_prompt, size_t first, size_t end,
                          const Lexicon& lexicon) {
  Values columns;
  for (const auto& [column, name] : kNames) {
    Values& cells = columns[name] = Values::array();
    for (size_t row = 0; row < PromptRows(reply, with_prompt); ++row)
      cells.push_back(Cell(reply, true, column, row, lexicon));
    for (size_t row = first; row < end; ++row)
      cells.push_back(Cell(reply, false, column, row, lexicon));
  }
  return columns;
}

}  // namespace sluice::api
