#include "serve/protocols/openai_scores.h"

#include <algorithm>

#include <nlohmann/json.hpp>

namespace sluice::api {
namespace {

std::string_view BytesOf(TokenId id, const TextProcessor& processor) {
  return processor.has_tokenizer() ? processor.tokenizer().Bytes(id) : "";
}

// No two tokens have the same name, since the names serve as JSON keys.
std::string TokenName(TokenId id, const TextProcessor& processor) {
  const std::string_view bytes = BytesOf(id, processor);
  if (bytes.empty()) return fmt::format("token_id:{}", id);
  if (IsValidUtf8(bytes)) return std::string(bytes);
  std::string name = "bytes:";
  for (const char byte : bytes) name += fmt::format("\\x{:02x}", static_cast<uint8_t>(byte));
  return name;
}

Values LogprobJson(const TokenLogprob& logprob, const TextProcessor& processor) {
  const std::string_view bytes = BytesOf(logprob.token, processor);
  return {{"token", TokenName(logprob.token, processor)},
          {"logprob", logprob.log_probability},
          {"bytes", std::vector<uint8_t>(bytes.begin(), bytes.end())}};
}

}  // namespace

Values ScoreJson(const TokenScore& score, const TextProcessor& processor) {
  Values json = LogprobJson(score.chosen, processor);
  Values& top = json["top_logprobs"] = Values::array();
  for (const TokenLogprob& logprob : score.top) top.push_back(LogprobJson(logprob, processor));
  return json;
}

Values ScoreColumns::Cell(const Reply& reply, bool with_prompt, Column column, size_t row,
                          const TextProcessor& processor) {
  const size_t prompt_rows = PromptRows(reply, with_prompt);
  // Nothing predicts the prompt's first token, so it has no score.
  const TokenScore* score = row >= prompt_rows ? &reply.scores()[row - prompt_rows]
                            : row > 0          ? &reply.prompt_scores()[row - 1]
                                               : nullptr;
  const TokenId id = score != nullptr ? score->chosen.token : reply.opening().ids.front();
  if (column == kTokens) return TokenName(id, processor);
  if (column == kOffsets) {
    const size_t characters = std::ranges::count_if(
        BytesOf(id, processor), [](char byte) { return (byte & 0xC0) != 0x80; });
    return std::exchange(characters_, characters_ + characters);
  }
  if (score == nullptr) return nullptr;
  if (column == kChosen) return score->chosen.log_probability;
  Values top;
  for (const TokenLogprob& logprob : score->top)
    top[TokenName(logprob.token, processor)] = logprob.log_probability;
  top[TokenName(id, processor)] = score->chosen.log_probability;
  return top;
}

Values ScoreColumns::Next(const Reply& reply, bool with_prompt, size_t first, size_t end,
                          const TextProcessor& processor) {
  Values columns;
  for (const auto& [column, name] : kNames) {
    Values& cells = columns[name] = Values::array();
    for (size_t row = 0; row < PromptRows(reply, with_prompt); ++row)
      cells.push_back(Cell(reply, true, column, row, processor));
    for (size_t row = first; row < end; ++row)
      cells.push_back(Cell(reply, false, column, row, processor));
  }
  return columns;
}

}  // namespace sluice::api
