#pragma once

#include <cstdlib>
#include <filesystem>
#include <string>

namespace sluice {

// Empty if it is not set.
inline std::string Variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

// $`variable`, or else `usual` within the home folder. Empty if neither is set. The XDG
// specification has relative paths ignored.
inline std::filesystem::path UserFolder(const char* variable, const char* default_path) {
  if (std::string named = Variable(variable); named.starts_with('/')) return named;
  const std::filesystem::path home = Variable("HOME");
  return home.is_absolute() ? home / default_path : std::filesystem::path();
}

}  // namespace sluice
