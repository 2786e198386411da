// Reads files that requests carry as base64. The bytes decide the format, whatever the label says.
// All functions throw kInput, and `name` is what their errors call the file.
#pragma once

#include <string>
#include <string_view>

#include "image/image_file.h"

namespace sluice {

// Returns the base64 in a URL like "data:image/png;base64,...". No other URL is followed.
std::string_view Base64OfDataUrl(const std::string& name, std::string_view url);
// Reads base64 in the standard or the URL-safe alphabet, with or without padding and line ends.
std::string FileFromBase64(const std::string& name, std::string_view text);

ImagePtr ImageFromDataUrl(const std::string& name, std::string_view url);

}  // namespace sluice
