// Reads images that requests carry as base64. The bytes decide the format, whatever the label says.
// Both functions throw kInput, and `name` is what their errors call the image.
#pragma once

#include <string>
#include <string_view>

#include "image/image_file.h"

namespace sluice {

// Reads a URL like "data:image/png;base64,...". No other URL is followed.
ImagePtr ImageFromDataUrl(const std::string& name, std::string_view url);
// Reads base64 in the standard or the URL-safe alphabet, with or without padding and line ends.
ImagePtr ImageFromBase64(const std::string& name, std::string_view text);

}  // namespace sluice
