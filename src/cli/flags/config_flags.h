// Applies the config file's settings as defaults for a command's flags.
#pragma once

#include <CLI/CLI.hpp>

#include "cli/shared/config_file.h"

namespace sluice::cli {

// Applies to the parsed `command` of `program` the settings for flags that its command line lacks.
// Throws kUsage for a setting that no command could take, or that has a wrong value.
void ApplyConfig(const std::vector<ConfigSetting>& settings, CLI::App& program, CLI::App& command);

}  // namespace sluice::cli
