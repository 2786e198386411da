// Helpers for the errors that refuse a model's files, which have the kind kCheckpoint.
#pragma once

#include <string>
#include <string_view>
#include <utility>

#include "base/error.h"

namespace sluice {

template <typename... Args>
[[noreturn]] void Refuse(fmt::format_string<Args...> format, Args&&... args) {
  Fail(ErrorKind::kCheckpoint, format, std::forward<Args>(args)...);
}

// Text from a file, made fit for a message: in quotes, of bounded length, and printable ASCII.
inline std::string Quoted(std::string_view text) {
  constexpr size_t kMaxBytes = 200;
  std::string quoted = "\"";
  for (const char c : text.substr(0, kMaxBytes)) quoted += c >= ' ' && c <= '~' ? c : '?';
  return quoted + (text.size() > kMaxBytes ? "...\"" : "\"");
}

}  // namespace sluice
