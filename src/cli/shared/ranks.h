// Starts a command under mpirun, with expert parallelism over the ranks.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "engine/options.h"

namespace sluice::cli {

// Runs `command`, which opens `model` with `options`, and returns its exit status. Under mpirun
// only the coordinator runs it, after `options` are changed to use the workers; the other ranks
// serve as those workers until it ends. `weights` are the values of --rank-weights.
int RunOnCoordinator(const std::string& model, EngineOptions& options,
                     const std::vector<double>& weights, const std::function<int()>& command);

}  // namespace sluice::cli
