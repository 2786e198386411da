#pragma once

#include <string>
#include <string_view>

#include "image/image_file.h"

// Images within text. The bytes say what format they are, whatever the label. Both throw kInput.
namespace sluice {

// "data:image/png;base64,...". No other URL is followed.
ImagePtr ImageFromDataUrl(const std::string& name, std::string_view url);
// In either alphabet, with or without padding and line ends.
ImagePtr ImageFromBase64(const std::string& name, std::string_view text);

}  // namespace sluice
