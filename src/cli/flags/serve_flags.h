// The flags that only `sluice serve` has.
#pragma once

#include "cli/commands/commands.h"
#include "cli/flags/flag_values.h"

namespace sluice::cli {

void AddServeFlags(CLI::App& app, ServeArgs& args);

}  // namespace sluice::cli
