#pragma once

#include <optional>
#include <string_view>

#include "serve/http/http.h"

namespace sluice::server {

// The files of web/, which are built into the program. Absent for any other path.
std::optional<HttpResponse> PageFile(std::string_view path);

}  // namespace sluice::server
