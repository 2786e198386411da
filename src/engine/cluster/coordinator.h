#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "engine/cluster/link.h"
#include "engine/model_runner.h"

namespace sluice::cluster {

struct CoordinatorOptions {
  std::string version;
  std::vector<double> weights;  // Of each rank. Empty: their measured speeds.
  std::function<void(const std::string&)> note = [](const std::string&) {};
};

// For the first rank's EngineOptions::make_peers. Waits for all members, and divides the experts.
// The link must outlive the engine. Throws kCluster or kUsage.
std::unique_ptr<Peers> Coordinator(Link& link, ModelRunner& runner,
                                   const CoordinatorOptions& options);

}  // namespace sluice::cluster
