// Decodes base64, for vocabulary files and for images within requests.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace sluice {

// Returns nothing unless `text` is padded, in the standard alphabet, and free of whitespace.
std::optional<std::string> DecodeBase64(std::string_view text);

}  // namespace sluice
