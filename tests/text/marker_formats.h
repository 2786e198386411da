#pragma once

// Each chat format that MarkerParser reads, on a vocabulary of the bytes and its own markers.

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "parse_output.h"
#include "text/chat/chat_format.h"
#include "vocabulary.h"

namespace sluice::test {

class NamedFormat {
 public:
  explicit NamedFormat(std::string_view name)
      : tokenizer_(TiktokenScheme(ModelFile(), ConfigFile(256, MarkersOf(name)), "m")),
        format_(ChatFormat::Require(tokenizer_, name)) {}

  const Tokenizer& tokenizer() const { return tokenizer_; }
  const ChatFormat* operator->() const { return format_.get(); }

  std::vector<TokenId> Ids(std::string_view text) const {
    return tokenizer_.Encode(text, Tokenizer::Mode::kSpecial);
  }
  std::string Prompt(std::string_view body) const {
    return tokenizer_.Decode(format_->Encode(ParseChatRequest(ParseJson(body))));
  }
  ParsedOutput Parse(std::span<const TokenId> ids, bool thinking, const ToolTypes* tools) const {
    return ParseOutput(*format_->NewParser(thinking, tools), ids);
  }

 private:
  static std::vector<std::string> MarkersOf(std::string_view name) {
    if (name.starts_with("granite"))
      return {"<|start_of_role|>", "<|end_of_role|>", "<|end_of_text|>", "<|tool_call|>"};
    if (name.starts_with("deepseek")) {
      return {"<｜begin▁of▁sentence｜>",
              "<｜end▁of▁sentence｜>",
              "<｜User｜>",
              "<｜Assistant｜>",
              "<think>",
              "</think>",
              "｜DSML｜"};
    }
    return {"<|im_start|>", "<|im_end|>", "<think>", "</think>", "<tool_call>", "</tool_call>"};
  }

  Tokenizer tokenizer_;
  std::unique_ptr<ChatFormat> format_;
};

}  // namespace sluice::test
