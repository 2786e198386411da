#pragma once

#include <optional>
#include <string>
#include <vector>

namespace sluice::cli {

struct ConfigSetting {
  std::string command;  // Empty: every one that has the flag.
  std::string key;
  std::vector<std::string> values;  // As on the command line.
  std::string place;                // "FILE:LINE"
};

// Of `named`, $SLUICE_CONFIG, the user's file or the system's: the first that is given or exists.
// An empty name means none. Throws kUsage or kIo.
std::vector<ConfigSetting> ReadConfigFile(const std::optional<std::string>& named);

}  // namespace sluice::cli
