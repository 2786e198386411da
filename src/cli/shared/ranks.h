#pragma once

#include <functional>
#include <string>
#include <vector>

#include "engine/options.h"

namespace sluice::cli {

// Runs `command`, which opens `model` with `options`. Under mpirun only the first rank does, after
// the options are made to use the others.
int OnFirstRank(const std::string& model, EngineOptions& options,
                const std::vector<double>& weights, const std::function<int()>& command);

}  // namespace sluice::cli
