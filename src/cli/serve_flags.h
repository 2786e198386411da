#pragma once

#include "cli/commands.h"
#include "cli/flag_values.h"

namespace sluice::cli {

void AddServeFlags(CLI::App& app, ServeArgs& args);

}  // namespace sluice::cli
