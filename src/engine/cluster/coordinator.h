// The coordinator's side of expert parallelism. Rank 0 runs the whole model except the experts that
// the workers own: it sends them each layer's routes and inputs, and collects their results.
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
  // Each rank's share of the experts. If empty, the measured read speeds are used.
  std::vector<double> weights;
  std::function<void(const std::string&)> note = [](const std::string&) {};
};

// Makes the coordinator's Peers, for EngineOptions::make_peers. It waits for all workers, and
// divides the experts. `link` must outlive the engine. Throws kCluster or kUsage.
std::unique_ptr<Peers> Coordinator(Link& link, ModelRunner& runner,
                                   const CoordinatorOptions& options);

}  // namespace sluice::cluster
