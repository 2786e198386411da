#include "text/roles/role_style.h"

namespace sluice {
namespace {

bool Mentions(std::string_view text, std::string_view part) { return text.find(part) != text.npos; }

// A whole system message that a template spells out, in a string or outside any expression.
std::string LiteralSystemMessage(std::string_view jinja) {
  constexpr std::string_view kOpening = "<|im_start|>system";
  for (size_t at = jinja.find(kOpening); at != jinja.npos; at = jinja.find(kOpening, at + 1)) {
    const size_t first = at + kOpening.size(), end = jinja.find("<|im_end|>", first);
    if (end == jinja.npos) break;
    const char quote = at > 0 && Mentions("'\"", jinja.substr(at - 1, 1)) ? jinja[at - 1] : '\0';
    std::string text;
    size_t i = first;
    for (; i < end && jinja[i] != quote; ++i) {
      const bool escape = quote != '\0' && jinja[i] == '\\';
      const char c = jinja[i += escape ? 1 : 0];
      text += escape && c == 'n' ? '\n' : escape && c == 't' ? '\t' : c;
    }
    const bool computed = quote == '\0' && (Mentions(text, "{{") || Mentions(text, "{%"));
    if (i == end && !computed && text.starts_with('\n')) return text.substr(1);
  }
  return "";
}

RoleStyle ChatMl(const Tokenizer& tokenizer) {
  const std::string_view jinja = tokenizer.chat_template();
  const auto has = [&](std::string_view a, std::string_view b) {
    return tokenizer.FindSpecial(a) && tokenizer.FindSpecial(b);
  };
  RoleStyle style = {"<|im_start|>system\n",
                     "<|im_start|>user\n",
                     "<|im_start|>assistant\n",
                     "<|im_end|>",
                     "\n",
                     LiteralSystemMessage(jinja)};
  const std::string_view opening =
      jinja.substr(std::min(jinja.rfind("add_generation_prompt"), jinja.size()));
  if (has("<think>", "</think>") && Mentions(opening, "<think>")) {
    style.thinking = Mentions(opening, "enable_thinking") ? RoleStyle::Thinking::kOnRequest
                                                          : RoleStyle::Thinking::kAlways;
  }
  if (Mentions(jinja, "bos_token")) style.beginning = tokenizer.Decode(tokenizer.EncodePrompt(""));
  // Qwen3-Coder has the same tokens around another syntax.
  style.calls_tools = has("<tool_call>", "</tool_call>") && Mentions(jinja, "<args-json-object>");
  return style;
}

}  // namespace

std::optional<RoleStyle> FindRoleStyle(const Tokenizer& tokenizer) {
  const auto has = [&](std::string_view name) { return tokenizer.FindSpecial(name).has_value(); };
  if (has("<|im_start|>") && has("<|im_end|>")) return ChatMl(tokenizer);
  if (has("<|im_middle|>") && has("<|im_end|>")) {
    return RoleStyle{"<|im_system|>system<|im_middle|>", "<|im_user|>user<|im_middle|>",
                     "<|im_assistant|>assistant<|im_middle|>", "<|im_end|>"};
  }
  if (has("<|start_of_role|>") && has("<|end_of_text|>")) {
    // Its template adds today's date, which would change every answer from day to day.
    return RoleStyle{"<|start_of_role|>system<|end_of_role|>",
                     "<|start_of_role|>user<|end_of_role|>",
                     "<|start_of_role|>assistant<|end_of_role|>",
                     "<|end_of_text|>",
                     "\n",
                     "You are Granite, developed by IBM. You are a helpful AI assistant."};
  }
  return std::nullopt;
}

}  // namespace sluice
