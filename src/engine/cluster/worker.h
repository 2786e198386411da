#pragma once

#include <filesystem>
#include <string>

#include "engine/cluster/link.h"
#include "engine/options.h"

namespace sluice::cluster {

// All that a rank but the first does: it reads, caches and computes its own experts, until it is
// dismissed. What goes wrong is told to the first rank, and not thrown.
void ServeAsWorker(Link& link, const std::filesystem::path& model, EngineOptions options,
                   const std::string& version);

}  // namespace sluice::cluster
