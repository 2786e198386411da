#include "text/tokenizer/chat_template.h"

#include <memory>

#include "base/error.h"
#include "base/utf8.h"
#include "text/tokenizer/scheme.h"

namespace sluice {
namespace {

constexpr uint64_t kMaxTemplateFileBytes = 64 << 20;

std::string ReadIfPresent(Storage& storage, const std::filesystem::path& path) {
  const std::unique_ptr<File> file = storage.Open(path);
  if (file == nullptr) return "";
  std::string text(WithoutByteOrderMark(ReadWholeFile(*file, kMaxTemplateFileBytes)));
  RefuseLfsPointer(text, path);
  return text;
}

// Returns null if there is no such file.
Json ReadJsonIfPresent(Storage& storage, const std::filesystem::path& path) {
  const std::string text = ReadIfPresent(storage, path);
  return text.empty() ? Json() : ParseTokenizerConfig(text, path);
}

// The key "chat_template" holds one template, or a list of named ones.
std::string DefaultTemplateIn(const Json& config) {
  for (const Json& each : config["chat_template"].items()) {
    if (each["name"].text() == "default") return each["template"].text();
  }
  return config["chat_template"].text();
}

}  // namespace

Json ParseTokenizerConfig(std::string_view text, const std::filesystem::path& path) {
  try {
    return ParseJson(text);
  } catch (const Error& error) {
    Fail(ErrorKind::kCheckpoint,
         "{} is damaged. {} Correct it, or download it again if it is not as published.",
         path.string(), error.what());
  }
}

ChatTemplate ReadChatTemplate(Storage& storage, const std::filesystem::path& folder) {
  const Json config = ReadJsonIfPresent(storage, folder / kTokenizerConfigFile);
  const Json& bos = config["bos_token"];
  ChatTemplate found = {.bos_token = bos.members().empty() ? bos.text() : bos["content"].text()};
  found.source = folder / "chat_template.jinja";
  found.jinja = ReadIfPresent(storage, found.source);
  if (found.jinja.empty()) {
    found.source = folder / kTokenizerConfigFile;
    found.jinja = DefaultTemplateIn(config);
  }
  if (found.jinja.empty()) {
    found.source = folder / "chat_template.json";
    found.jinja = DefaultTemplateIn(ReadJsonIfPresent(storage, found.source));
  }
  if (found.jinja.empty()) found.source = folder;
  return found;
}

}  // namespace sluice
