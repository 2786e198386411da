#include "text/chat/roles/role_style.h"

#include <algorithm>
#include <cstdint>

#include "text/chat/roles/template_outline.h"

namespace sluice {
namespace {

struct KnownTemplate {
  uint64_t fingerprint;
  std::string_view style;
};

// The error for an unknown template gives its fingerprint. Before adding one here, check it with
// tests/model/families/template_oracle.py, which compares our prompts with Jinja's.
constexpr KnownTemplate kKnownTemplates[] = {
    {0xbc481528bf2c074e, "chatml"},   // Plain ChatML.
    {0x7b50d12a512e90d7, "chatml"},   // Plain ChatML that first defines add_generation_prompt.
    {0x4ea97049a4f31cfc, "chatml"},   // SmolLM2 and Qwen2, which have a default system message.
    {0x96a84351f11327c4, "qwen2.5"},  // Qwen2.5.
    {0xbb8c2885659b88d9, "qwen3"},    // Qwen3, as first published.
    {0xb2b4ee4fb48e4e8e, "qwen3"},    // Qwen3, revised to take a content that is no string.
    {0x73712fc0a858af45, "qwen3-instruct"},      // Qwen3-Instruct-2507.
    {0xa965214c78579ecb, "qwen3-instruct-old"},  // Qwen3-Instruct-2507, with Qwen3's history.
    {0x43c4bab16fef9c75, "qwen3-thinking"},      // Qwen3-Thinking-2507.
    {0xe3f8230dfd1e9245, "chatml"},              // Unsloth's rewriting of plain ChatML.
    {0xabe9169f6607eb23, "qwen3"},               // Unsloth's rewriting of Qwen3's.
    {0xd706afa67eaf8f7d, "qwen3.5"},
    {0xc58c150fb23a0545, "qwen3.6"},  // Qwen3.6, as first published.
    {0x5f56d17459f9ecc2, "qwen3.6"},  // Qwen3.6, revised to mark the assistant's text.
    {0x2d02fec664ccb3dc, "qwen3.8"},  // Qwen3.8, as first published.
    {0x104480a0f3629f4f, "qwen3.8"},  // Qwen3.8, revised to mark the assistant's text.
    {0xf9e04b0e6b6e6b5f, "qwen3-coder"},
    {0xacab52be8a655828, "qwen3-coder-next"},
    {0xa7d48193290687bb, "granite-3.0"},
    {0xe99624eeeb858416, "granite-3.1"},
    {0x4b28c482c43a44c5, "kimi-linear"},
};

std::vector<RoleStyle> MakeRoleStyles() {
  std::vector<RoleStyle> styles;
  RoleStyle style;
  // Each style is what `style` is at that point, with any change that is made to the result.
  const auto add = [&](std::string_view name) -> RoleStyle& {
    style.name = name;
    return styles.emplace_back(style);
  };
  style = {.system = "<|im_start|>",
           .user = "<|im_start|>",
           .assistant = "<|im_start|>",
           .after_role = "\n",
           .end = "<|im_end|>",
           .after_end = "\n",
           .end_of_text = "<|endoftext|>"};
  add("chatml");
  style.call_opening = "<tool_call>";
  style.call_closing = "</tool_call>";
  const RoleStyle with_tools = style;
  add("qwen2.5").respaces_arguments = true;
  add("qwen3-instruct");
  style.keeps_reasoning = true;
  add("qwen3-instruct-old");
  add("qwen3").thinking = RoleStyle::Thinking::kOnRequest;
  style.opens_reasoning = true;
  add("qwen3-thinking").thinking = RoleStyle::Thinking::kAlways;

  style.layout = RoleStyle::Layout::kQwen35;
  style.thinking = RoleStyle::Thinking::kOnRequest;
  style.trims_content = true;
  add("qwen3.5").python_scalars = true;
  add("qwen3.6").old_reasoning = RoleStyle::OldReasoning::kKeptOnRequest;
  style.names_effort = true;
  add("qwen3.8").old_reasoning = RoleStyle::OldReasoning::kKeptByDefault;

  style = with_tools;
  style.layout = RoleStyle::Layout::kQwenCoder;
  add("qwen3-coder-next");
  style.ends_results_with_line = true;
  add("qwen3-coder").python_scalars = true;

  style = {.system = "<|start_of_role|>",
           .user = "<|start_of_role|>",
           .assistant = "<|start_of_role|>",
           .after_role = "<|end_of_role|>",
           .end = "<|end_of_text|>",
           .after_end = "\n",
           .call_opening = "<|tool_call|>"};
  add("granite-3.0").layout = RoleStyle::Layout::kGranite30;
  add("granite-3.1").layout = RoleStyle::Layout::kGranite31;

  style = {.system = "<|im_system|>",
           .user = "<|im_user|>",
           .assistant = "<|im_assistant|>",
           .after_role = "<|im_middle|>",
           .end = "<|im_end|>",
           .end_of_text = "[EOS]"};
  add("kimi-linear").names_speakers = true;
  return styles;
}

// Stand-in models carry a mere list of words from Qwen3's template in its place. Having no Jinja
// tag, such a list renders no conversation, so there is no prompt that ours could differ from.
bool OnlyListsQwen3sWords(std::string_view jinja) {
  constexpr std::string_view kWords[] = {"<args-json-object>", "enable_thinking", "<think>"};
  return jinja.find('{') == jinja.npos && std::ranges::all_of(kWords, [&](std::string_view word) {
           return jinja.find(word) != jinja.npos;
         });
}

}  // namespace

const std::vector<RoleStyle>& RoleStyles() {
  static const std::vector<RoleStyle> styles = MakeRoleStyles();
  return styles;
}

std::optional<RoleStyle> RecognizeRoleStyle(const ChatTemplate& chat_template) {
  const auto named = [](std::string_view name) {
    return *std::ranges::find(RoleStyles(), name, &RoleStyle::name);
  };
  if (OnlyListsQwen3sWords(chat_template.jinja)) return named("qwen3");
  const TemplateOutline outline = OutlineOf(chat_template.jinja);
  const auto* known =
      std::ranges::find(kKnownTemplates, outline.fingerprint, &KnownTemplate::fingerprint);
  if (known == std::end(kKnownTemplates)) return std::nullopt;
  RoleStyle style = named(known->style);
  if (!outline.default_system_message.empty())
    style.default_system_message = outline.default_system_message;
  if (outline.starts_with_bos) style.beginning = chat_template.bos_token;
  return style;
}

}  // namespace sluice
