// The flags that describe a machine, a workload and prices for predictions.
#pragma once

#include <CLI/CLI.hpp>

#include "cli/commands/commands.h"

namespace sluice::cli {

// Adds the flags for a machine's speeds, which `plan` and `compare` both take.
void AddMachineFlags(CLI::App& app, plan::Description& machine);
// Adds the flags of AddMachineFlags, and those that only `plan` takes.
void AddPlanFlags(CLI::App& app, PlanArgs& args);

}  // namespace sluice::cli
