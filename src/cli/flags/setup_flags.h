#pragma once

#include <CLI/CLI.hpp>

#include "cli/commands/commands.h"

namespace sluice::cli {

void AddPullFlags(CLI::App& app, PullArgs& args);
void AddDoctorFlags(CLI::App& app, DoctorArgs& args);

}  // namespace sluice::cli
