// Any bytes as JSON, and as parts of a chat request.

#include <iterator>

#include "base/error.h"
#include "base/json/json.h"
#include "base/utf8.h"
#include "text/chat/kimi_k3/chat_encoder.h"
#include "vocabulary.h"

namespace sluice {
namespace {

// Bytes from 0xF0 on stand for these, each valid at the end of a list of messages.
constexpr std::string_view kFragments[] = {
    R"({"role":"user","name":"n","content":"<|open|>"},)",
    R"({"role":"system","tools":[{"b":1.5,"a":[]}]},)",
    R"({"role":"user","content":[{"type":"text","text":"a"}]},)",
    R"({"role":"assistant","tool_calls":[{"id":"1","function":{"name":"f","arguments":"{"}},
       {"id":"2","function":{"name":"g","arguments":{"a":[1e2]}}}]},)",
    R"({"role":"tool","tool_call_id":"1"},)",
    R"({"role":"tool","tool_call_id":"2"},)",
    R"({"role":"tool","name":"f"},)",
    R"({"role":"assistant","reasoning":"r"},)",
};

constexpr std::string_view kEndings[] = {
    R"({"role":"user","content":""}]})",
    R"({"role":"assistant","partial":true,"reasoning":"r","content":"c"}]})",
    R"({"role":"user","content":""}],"tools":[{}],"tool_choice":"none","thinking":{"type":"disabled"}})",
    R"({"role":"user","content":""}],"response_format":{"type":"json_schema"},"reasoning_effort":"low"})",
};

void CheckJson(std::string_view text) {
  if (!IsJson(text)) return;
  const Json value = ParseJson(text);
  SLUICE_CHECK(ParseJsonArguments(text).has_value() == (value.type() == Json::Type::kObject));
  const std::string canonical = PrintJson(value);
  SLUICE_CHECK(IsValidUtf8(canonical));
  if (canonical.find("Infinity") != std::string::npos) return;  // Printed, but not standard.
  SLUICE_CHECK(PrintJson(ParseJson(PrintJson(value, JsonStyle::kSpaced))) == canonical);
}

// Whatever the request holds, each tag has one separator, and only the last message stays open.
void CheckPrompt(std::string_view body) {
  static const Tokenizer tokenizer = test::MakeTokenizer();
  ChatRequest request;
  std::vector<TokenId> ids;
  try {
    request = ParseChatRequest(ParseJson(body));
    ids = ChatEncoder(tokenizer).Encode(request);
  } catch (const Error& error) {
    SLUICE_CHECK(error.kind() == ErrorKind::kInput && IsValidUtf8(error.what()));
    return;
  }
  const ControlTokens control = MarkupControlTokens(tokenizer);
  const auto count = [&](TokenId id) { return std::count(ids.begin(), ids.end(), id); };
  SLUICE_CHECK(count(control.separator) == count(control.open) + count(control.close));
  const auto left_open = count(control.open) - count(control.close);
  SLUICE_CHECK(left_open == 2 || (request.prefill && left_open == 1));
}

void Check(std::string_view bytes) {
  CheckJson(bytes);
  std::string body = R"({"messages":[)";
  for (const char byte : bytes) {
    const size_t fragment = static_cast<uint8_t>(byte - 0xF0);
    body += fragment < std::size(kFragments) ? kFragments[fragment] : std::string_view(&byte, 1);
  }
  CheckPrompt(body + std::string(kEndings[bytes.size() % std::size(kEndings)]));
  CheckPrompt(fmt::format(R"({{"messages":[{{"role":"assistant","content":{0},"tool_calls":[)"
                          R"({{"function":{{"name":{0},"arguments":{0}}}}}]}}]}})",
                          QuoteJson(bytes)));
}

}  // namespace
}  // namespace sluice

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  sluice::Check({reinterpret_cast<const char*>(data), size});
  return 0;
}
