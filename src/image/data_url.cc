#include "image/data_url.h"

#include "base/ascii.h"
#include "base/base64.h"
#include "base/refusal.h"
#include "base/rounding.h"

namespace sluice {

std::string_view Base64OfDataUrl(const std::string& name, std::string_view url) {
  const size_t comma = url.substr(0, 256).find(',');
  const std::string label = Lowered(std::string(url.substr(0, comma == url.npos ? 0 : comma)));
  if (!label.starts_with("data:") || !label.ends_with(";base64")) {
    RefuseInput(
        "{} must be like data:image/png;base64,... Sluice fetches no URL, so put the file itself "
        "there.",
        name);
  }
  return url.substr(comma + 1);
}

std::string FileFromBase64(const std::string& name, std::string_view text) {
  std::string digits;
  digits.reserve(text.size() + 3);
  for (const char c : text.substr(0, text.find_last_not_of("= \t\r\n") + 1)) {
    if (c != ' ' && c != '\t' && c != '\r' && c != '\n')
      digits += c == '-' ? '+' : c == '_' ? '/' : c;
  }
  const size_t size = digits.size() * 3 / 4;
  // Zero digits fill the last group, and the bytes that they make are dropped below.
  digits.resize(RoundUp(digits.size(), 4), 'A');
  std::optional<std::string> bytes = DecodeBase64(digits);
  if (!bytes) RefuseInput("{} is not valid base64. Encode the file again.", name);
  bytes->resize(size);
  return std::move(*bytes);
}

ImagePtr ImageFromDataUrl(const std::string& name, std::string_view url) {
  return std::make_shared<ImageFile>(name, FileFromBase64(name, Base64OfDataUrl(name, url)));
}

}  // namespace sluice
