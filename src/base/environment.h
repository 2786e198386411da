// Reads environment variables, and finds the user's XDG folders.
#pragma once

#include <cstdlib>
#include <filesystem>
#include <string>

namespace sluice {

// Returns the environment variable `name`, or an empty string if it is not set.
inline std::string Variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

// Returns the folder that the environment `variable` names, or else `default_path` within the home
// folder. It is empty if neither is set. Relative paths are ignored, as the XDG specification asks.
inline std::filesystem::path UserFolder(const char* variable, const char* default_path) {
  if (std::string named = Variable(variable); named.starts_with('/')) return named;
  const std::filesystem::path home = Variable("HOME");
  return home.is_absolute() ? home / default_path : std::filesystem::path();
}

}  // namespace sluice
