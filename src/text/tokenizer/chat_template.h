// The Jinja template that a model's folder gives for conversations. Sluice does not run it, but
// chooses a chat format by it.
#pragma once

#include <filesystem>
#include <string>

#include "base/json/json.h"
#include "os/storage.h"

namespace sluice {

struct ChatTemplate {
  std::string jinja;             // Empty if the folder has no template.
  std::string bos_token;         // The value of the template's variable of that name.
  std::filesystem::path source;  // The file that holds the template, or else the folder.
};

// Takes the first template among chat_template.jinja, tokenizer_config.json and
// chat_template.json. Throws kCheckpoint if a file that it needs is damaged.
ChatTemplate ReadChatTemplate(Storage& storage, const std::filesystem::path& folder);

// Parses tokenizer_config.json or chat_template.json. Throws kCheckpoint, naming `path`.
Json ParseTokenizerConfig(std::string_view text, const std::filesystem::path& path);

}  // namespace sluice
