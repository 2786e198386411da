#pragma once

#include <span>
#include <vector>

#include "base/error.h"
#include "base/utf8.h"
#include "text/chat/kimi_k3/output_parser.h"

namespace sluice::test {

struct ParsedOutput {
  OutputMessage message;
  FinishReason finish_reason;
};

// Parses `ids`, and aborts unless the deltas are whole characters that add up to the message.
inline ParsedOutput ParseOutput(TurnParser& parser, std::span<const TokenId> ids) {
  OutputMessage sum;
  bool in_call = false;
  const auto add = [&](const std::vector<OutputDelta>& deltas) {
    for (const OutputDelta& delta : deltas) {
      SLUICE_CHECK(!delta.text.empty() && IsValidUtf8(delta.text));
      switch (delta.kind) {
        case OutputDelta::Kind::kReasoning:
          sum.reasoning += delta.text;
          break;
        case OutputDelta::Kind::kContent:
          sum.content += delta.text;
          break;
        case OutputDelta::Kind::kCallStart:
          SLUICE_CHECK(delta.call == sum.tool_calls.size());
          sum.tool_calls.push_back({parser.message().tool_calls.at(delta.call).id, delta.text, ""});
          break;
        case OutputDelta::Kind::kCallArguments:
          SLUICE_CHECK(in_call);
          sum.tool_calls.at(delta.call).arguments += delta.text;
          break;
      }
      in_call = delta.kind == OutputDelta::Kind::kCallStart ||
                delta.kind == OutputDelta::Kind::kCallArguments;
    }
  };
  for (const TokenId id : ids) add(parser.Push(id));
  add(parser.Finish());
  SLUICE_CHECK(sum == parser.message());
  return {sum, parser.finish_reason()};
}

inline ParsedOutput ParseOutput(const Tokenizer& tokenizer, bool thinking,
                                std::span<const TokenId> ids) {
  OutputParser parser(tokenizer, thinking);
  return ParseOutput(parser, ids);
}

// The message as a client would send it back.
inline ChatMessage AsHistory(const OutputMessage& message) {
  return {.role = Role::kAssistant,
          .content = {message.content},
          .reasoning = message.reasoning,
          .tool_calls = message.tool_calls};
}

}  // namespace sluice::test
