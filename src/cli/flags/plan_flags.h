#pragma once

#include <CLI/CLI.hpp>

#include "cli/commands/commands.h"

namespace sluice::cli {

void AddMachineFlags(CLI::App& app, plan::Description& machine);
void AddPlanFlags(CLI::App& app, PlanArgs& args);

}  // namespace sluice::cli
