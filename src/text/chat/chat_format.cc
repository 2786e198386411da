#include "text/chat/chat_format.h"

#include <algorithm>
#include <optional>
#include <utility>

#include <fmt/ranges.h>

#include "base/error.h"
#include "text/chat/calls/dsml_calls.h"
#include "text/chat/deepseek_v4/deepseek_format.h"
#include "text/chat/kimi_k3/chat_encoder.h"
#include "text/chat/roles/role_format.h"
#include "text/chat/roles/template_outline.h"

namespace sluice {
namespace {

// A format with a class of its own. Every other format is a row of RoleStyles().
struct CustomFormat {
  std::string_view name;  // As --chat-format takes it.
  // A special token that only this format has. A model that has the token uses the format if its
  // template mentions the token too, or if it has no template.
  std::string_view marker;
  std::unique_ptr<ChatFormat> (*make)(const Tokenizer& tokenizer);
  // A template that mentions this renders a later format, which has `marker` too.
  std::string_view later_marker;
};

template <typename Format>
std::unique_ptr<ChatFormat> MakeFormat(const Tokenizer& tokenizer) {
  return std::make_unique<Format>(tokenizer);
}

// Moonshot and DeepSeek publish these formats as Python, with no template. Others have translated
// them to Jinja.
constexpr CustomFormat kCustomFormats[] = {
    {"k3", "<|end_of_msg|>", MakeFormat<ChatEncoder>},
    {"deepseek-v4", kDsmlMarker, MakeFormat<DeepSeekFormat>, "<｜System｜>"}};

bool MayRender(std::string_view jinja, const CustomFormat& format) {
  if (jinja.empty()) return true;
  const bool is_later =
      !format.later_marker.empty() && jinja.find(format.later_marker) != jinja.npos;
  return !is_later && jinja.find(format.marker) != jinja.npos;
}

// Returns the formats that `tokenizer` has the markers for, or all formats if it is null.
std::vector<std::string_view> FormatNames(const Tokenizer* tokenizer = nullptr) {
  std::vector<std::string_view> names;
  for (const CustomFormat& format : kCustomFormats) {
    if (tokenizer == nullptr || tokenizer->FindSpecial(format.marker)) names.push_back(format.name);
  }
  for (const RoleStyle& style : RoleStyles()) {
    if (tokenizer == nullptr || RoleFormat::MissingMarker(*tokenizer, style).empty())
      names.push_back(style.name);
  }
  return names;
}

[[noreturn]] void RefuseChat(const Tokenizer& tokenizer, const std::string& cause) {
  const std::vector<std::string_view> names = FormatNames(&tokenizer);
  Fail(ErrorKind::kCheckpoint, "{} {} the prompt yourself, for --raw or /v1/completions.", cause,
       names.empty() ? "Write"
                     : fmt::format("If the model was trained on one of these formats, name it with "
                                   "--chat-format: {}. Or write",
                                   fmt::join(names, ", ")));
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

std::string ChatFormat::Names() { return fmt::format("{}", fmt::join(FormatNames(), ", ")); }

void ChatFormat::CheckName(std::string_view name) {
  if (std::ranges::count(FormatNames(), name) == 0)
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
  const std::string& jinja = tokenizer.chat_template().jinja;
  for (const CustomFormat& format : kCustomFormats) {
    const bool has_marker = tokenizer.FindSpecial(format.marker).has_value();
    const bool is_own = has_marker && MayRender(jinja, format);
    if (name.empty() ? !is_own : name != format.name) continue;
    if (!has_marker) refuse_without(format.marker, format.name);
    return format.make(tokenizer);
  }
  RoleStyle style = ChooseStyle(tokenizer, name);
  if (const std::string marker = RoleFormat::MissingMarker(tokenizer, style); !marker.empty())
    refuse_without(marker, style.name);
  return std::make_unique<RoleFormat>(tokenizer, std::move(style));
}

}  // namespace sluice
