#include "text/chat_format.h"

#include "base/error.h"
#include "text/chat_encoder.h"
#include "text/roles/role_format.h"

namespace sluice {

std::unique_ptr<ChatFormat> ChatFormat::Of(const Tokenizer& tokenizer) {
  if (tokenizer.FindSpecial("<|end_of_msg|>")) return std::make_unique<ChatEncoder>(tokenizer);
  std::optional<RoleStyle> style = FindRoleStyle(tokenizer);
  return style ? std::make_unique<RoleFormat>(tokenizer, std::move(*style)) : nullptr;
}

std::unique_ptr<ChatFormat> ChatFormat::Require(const Tokenizer& tokenizer) {
  if (std::unique_ptr<ChatFormat> format = Of(tokenizer)) return format;
  Fail(
      ErrorKind::kCheckpoint,
      "the tokenizer has none of the chat formats that Sluice knows: K3's <|end_of_msg|>, ChatML's "
      "<|im_start|>, Kimi-Linear's or Granite's. Write the prompt yourself, for --raw or "
      "/v1/completions.");
}

}  // namespace sluice
