// Any ids as the model's output, in each form of tool calls.

#include <iterator>

#include "base/error.h"
#include "base/json/json.h"
#include "marker_formats.h"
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

constexpr std::string_view kJsonFragments[] = {"<|im_end|>",
                                               "<think>",
                                               "</think>",
                                               "<tool_call>",
                                               "</tool_call>",
                                               "<|tool_call|>",
                                               "<|end_of_text|>",
                                               R"({"name": "f", "arguments": {)",
                                               R"({"arguments": {}, "name": "f"})"};
constexpr std::string_view kXmlFragments[] = {
    "<|im_end|>",   "<think>",      "</think>",      "<tool_call>",   "</tool_call>",
    "<function=f>", "</function>",  "<parameter=s>", "<parameter=m>", "<parameter=",
    "\n",           "</parameter>", "null",          "None"};
constexpr std::string_view kDsmlFragments[] = {"<｜end▁of▁sentence｜>",
                                               "<think>",
                                               "</think>",
                                               "｜DSML｜",
                                               "<｜DSML｜tool_calls>",
                                               "<｜DSML｜invoke name=\"f\">",
                                               "</｜DSML｜invoke>",
                                               "<｜DSML｜parameter name=\"",
                                               "<｜DSML｜parameter name=\"k\" string=\"false\">",
                                               "\" string=\"true\">",
                                               "\n",
                                               "</｜DSML｜parameter>"};

std::vector<TokenId> ToIds(const Tokenizer& tokenizer, std::span<const std::string_view> fragments,
                           std::span<const uint8_t> bytes) {
  std::vector<TokenId> ids;
  for (const uint8_t byte : bytes) {
    if (byte < fragments.size()) {
      const auto fragment = tokenizer.Encode(fragments[byte], Tokenizer::Mode::kSpecial);
      ids.insert(ids.end(), fragment.begin(), fragment.end());
    } else {
      ids.push_back(byte == 0xFE ? -1 : byte == 0xFF ? tokenizer.size() : byte);
    }
  }
  return ids;
}

void CheckTags(std::span<const uint8_t> bytes) {
  static const Tokenizer tokenizer = test::MakeTokenizer();
  const bool thinking = bytes.size() % 2 == 0;
  std::vector<TokenId> ids = ToIds(tokenizer, kFragments, bytes);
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

// With `makes_json`, the parser builds the arguments itself, and does not copy the model's JSON.
void CheckMarkers(const test::NamedFormat& format, std::span<const std::string_view> fragments,
                  bool makes_json, std::span<const uint8_t> bytes) {
  static const ToolTypes tools = {{{"f", {{{"s", kStringType}, {"m", kStringType | kNullType}}}}}};
  const bool thinking = bytes.size() % 2 == 0;
  std::vector<TokenId> ids = ToIds(format.tokenizer(), fragments, bytes);
  const test::ParsedOutput cut = format.Parse(ids, thinking, &tools);
  ids.push_back(format->control().end_of_message);
  const test::ParsedOutput closed = format.Parse(ids, thinking, &tools);
  SLUICE_CHECK(closed.finish_reason != FinishReason::kLength);
  SLUICE_CHECK(closed.message.tool_calls.size() >= cut.message.tool_calls.size());
  if (!makes_json) return;
  for (const ToolCall& call : closed.message.tool_calls) {
    // A value at the limit of nesting is past it within the arguments.
    SLUICE_CHECK(IsJson(call.arguments) || call.arguments.size() > 2 * size_t{kMaxJsonDepth});
  }
}

// The first byte chooses the format.
void Check(std::span<const uint8_t> bytes) {
  static const test::NamedFormat json("qwen3"), list("granite-3.1"), xml("qwen3.5"),
      dsml("deepseek-v4");
  if (bytes.empty()) return;
  const std::span rest = bytes.subspan(1);
  switch (bytes.front() % 5) {
    case 0:
      return CheckMarkers(json, kJsonFragments, /*makes_json=*/false, rest);
    case 1:
      return CheckMarkers(list, kJsonFragments, /*makes_json=*/false, rest);
    case 2:
      return CheckMarkers(xml, kXmlFragments, /*makes_json=*/true, rest);
    case 3:
      return CheckMarkers(dsml, kDsmlFragments, /*makes_json=*/true, rest);
    default:
      return CheckTags(rest);
  }
}

}  // namespace
}  // namespace sluice

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  sluice::Check({data, size});
  return 0;
}
