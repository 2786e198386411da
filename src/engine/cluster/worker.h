// The worker's side of expert parallelism, which every rank but the first runs. A worker reads,
// caches and computes its own experts, and holds no spine.
#pragma once

#include <filesystem>
#include <string>

#include "engine/cluster/link.h"
#include "engine/options.h"

namespace sluice::cluster {

// Serves the coordinator until it ends. An error is sent to the coordinator, and not thrown.
void ServeAsWorker(Link& link, const std::filesystem::path& model, EngineOptions options,
                   const std::string& version);

}  // namespace sluice::cluster
