// Finds and reads the TOML config file, whose keys are the commands' long flags.
#pragma once

#include <optional>
#include <string>
#include <vector>

namespace sluice::cli {

struct ConfigSetting {
  std::string command;  // If empty, the setting is for every command that has the flag.
  std::string key;
  std::vector<std::string> values;  // The values as the command line would give them.
  std::string place;                // "FILE:LINE", for error messages.
};

// Reads `named`, $SLUICE_CONFIG, the user's file or the system's: the first that is given or
// exists. An empty name means that no file is read. Throws kUsage or kIo.
std::vector<ConfigSetting> ReadConfigFile(const std::optional<std::string>& named);

}  // namespace sluice::cli
