#include "text/chat/chat_format.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "base/error.h"
#include "text/chat/kimi_k3/chat_encoder.h"
#include "text/chat/roles/role_format.h"
#include "text/chat/roles/template_outline.h"

namespace sluice {
namespace {

constexpr std::string_view kK3FormatName = "k3";

// Moonshot publishes K3's format as Python, with no template. Others have translated it to Jinja.
bool UsesK3Format(const Tokenizer& tokenizer) {
  const std::string& jinja = tokenizer.chat_template().jinja;
  return tokenizer.FindSpecial("<|end_of_msg|>") &&
         (jinja.empty() || jinja.find("<|end_of_msg|>") != std::string::npos);
}

bool HasMarkersOf(const RoleStyle& style, const Tokenizer& tokenizer) {
  return RoleFormat::MissingMarker(tokenizer, style).empty();
}

// Offers only the formats that the tokenizer has the markers for.
[[noreturn]] void RefuseChat(const Tokenizer& tokenizer, const std::string& cause) {
  std::string names(tokenizer.FindSpecial("<|end_of_msg|>") ? kK3FormatName : "");
  for (const RoleStyle& style : RoleStyles()) {
    if (HasMarkersOf(style, tokenizer)) names.append(names.empty() ? "" : ", ").append(style.name);
  }
  Fail(ErrorKind::kCheckpoint, "{} {} the prompt yourself, for --raw or /v1/completions.", cause,
       names.empty() ? "Write"
                     : fmt::format("If the model was trained on one of these formats, name it with "
                                   "--chat-format: {}. Or write",
                                   names));
}

RoleStyle ChooseStyle(const Tokenizer& tokenizer, std::string_view name) {
  const ChatTemplate& chat_template = tokenizer.chat_template();
  const std::optional<RoleStyle> own = RecognizeRoleStyle(chat_template);
  if (own && (name.empty() || name == own->name)) return *own;
  if (!name.empty()) return *std::ranges::find(RoleStyles(), name, &RoleStyle::name);
  const std::string source = chat_template.source.string();
  if (chat_template.jinja.empty()) RefuseChat(tokenizer, source + " has no chat template.");
  RefuseChat(tokenizer, fmt::format("{} has a chat template that Sluice does not know (fingerprint "
                                    "{:016x}), and Sluice does not run Jinja.",
                                    source, OutlineOf(chat_template.jinja).fingerprint));
}

}  // namespace

std::string ChatFormat::Names() {
  std::string names(kK3FormatName);
  for (const RoleStyle& style : RoleStyles()) names.append(", ").append(style.name);
  return names;
}

void ChatFormat::CheckName(std::string_view name) {
  if (name != kK3FormatName && std::ranges::count(RoleStyles(), name, &RoleStyle::name) == 0)
    Fail(ErrorKind::kUsage, "'{}' is not a chat format. The formats are {}.", name, Names());
}

std::unique_ptr<ChatFormat> ChatFormat::Of(const Tokenizer& tokenizer, std::string_view name) {
  try {
    return Require(tokenizer, name);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::kCheckpoint) throw;
    return nullptr;
  }
}

std::unique_ptr<ChatFormat> ChatFormat::Require(const Tokenizer& tokenizer, std::string_view name) {
  if (!name.empty()) CheckName(name);
  const auto refuse_without = [&](std::string_view marker, std::string_view format) {
    RefuseChat(tokenizer,
               fmt::format("the tokenizer has no token {}, which the chat format {} needs.", marker,
                           format));
  };
  if (name.empty() ? UsesK3Format(tokenizer) : name == kK3FormatName) {
    if (!tokenizer.FindSpecial("<|end_of_msg|>")) refuse_without("<|end_of_msg|>", kK3FormatName);
    return std::make_unique<ChatEncoder>(tokenizer);
  }
  RoleStyle style = ChooseStyle(tokenizer, name);
  if (!HasMarkersOf(style, tokenizer))
    refuse_without(RoleFormat::MissingMarker(tokenizer, style), style.name);
  return std::make_unique<RoleFormat>(tokenizer, std::move(style));
}

}  // namespace sluice
