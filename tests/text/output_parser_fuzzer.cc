// Any ids as the model's output.

#include <iterator>

#include "base/error.h"
#include "base/json/json.h"
#include "parse_output.h"
#include "text/chat/kimi_k3/chat_encoder.h"
#include "vocabulary.h"

namespace sluice {
namespace {

// The lowest bytes stand for these, so that a few mutations reach deep into a call.
constexpr std::string_view kFragments[] = {
    "<|open|>",
    "<|close|>",
    "<|sep|>",
    "<|end_of_msg|>",
    "[EOS]",
    "[BOS]",
    "<|open|>think<|sep|>",
    "<|close|>think<|sep|>",
    "<|open|>response<|sep|>",
    "<|close|>response<|sep|>",
    "<|open|>tools<|sep|>",
    "<|open|>call tool=\"f\"<|sep|>",
    "<|open|>call tool=\"",
    "<|close|>call<|sep|>",
    "<|open|>argument key=\"k\"<|sep|>",
    "<|open|>argument key=\"k\" type=\"array\"<|sep|>",
    "<|open|>argument key=\"",
    "<|close|>argument<|sep|>",
    "<|open|>json<|sep|>",
    "<|close|>message<|sep|>",
};

std::vector<TokenId> ToIds(const Tokenizer& tokenizer, std::span<const uint8_t> bytes) {
  std::vector<TokenId> ids;
  for (const uint8_t byte : bytes) {
    if (byte < std::size(kFragments)) {
      const auto fragment = tokenizer.Encode(kFragments[byte], Tokenizer::Mode::kSpecial);
      ids.insert(ids.end(), fragment.begin(), fragment.end());
    } else {
      ids.push_back(byte == 0xFE ? -1 : byte == 0xFF ? tokenizer.size() : byte);
    }
  }
  return ids;
}

void Check(std::span<const uint8_t> bytes) {
  static const Tokenizer tokenizer = test::MakeTokenizer();
  const bool thinking = bytes.size() % 2 == 0;
  std::vector<TokenId> ids = ToIds(tokenizer, bytes);
  const test::ParsedOutput cut = test::ParseOutput(tokenizer, thinking, ids);

  // Closing the turn stops it, and only ever adds to the text that was shown.
  const std::vector<TokenId> next =
      ChatEncoder(tokenizer).ComposeNextTurn(ids, {}, thinking ? Effort::kMax : Effort::kNone).ids;
  ids.insert(ids.end(), next.begin(), next.end());
  const test::ParsedOutput closed = test::ParseOutput(tokenizer, thinking, ids);
  SLUICE_CHECK(closed.finish_reason != FinishReason::kLength);
  SLUICE_CHECK(closed.message.reasoning.starts_with(cut.message.reasoning));
  SLUICE_CHECK(closed.message.content.starts_with(cut.message.content));

  // Only a json element can make a finished call's arguments anything but an object.
  std::erase_if(ids, [](TokenId id) { return tokenizer.IsSpecial(id); });
  if (tokenizer.Decode(ids).find("json") != std::string::npos) return;
  for (const ToolCall& call : closed.message.tool_calls) {
    SLUICE_CHECK(ParseJsonArguments(call.arguments).has_value());
  }
}

}  // namespace
}  // namespace sluice

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  sluice::Check({data, size});
  return 0;
}
