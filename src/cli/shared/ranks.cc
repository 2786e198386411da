#include "cli/shared/ranks.h"

#include "cli/commands/commands.h"
#include "cli/shared/console.h"
#include "engine/cluster/coordinator.h"
#include "engine/cluster/hello.h"
#include "engine/cluster/launch.h"
#include "engine/cluster/worker.h"
#include "os/system.h"

namespace sluice::cli {

int RunOnCoordinator(const std::string& model, EngineOptions& options,
                     const std::vector<double>& weights, const std::function<int()>& command) {
  const std::unique_ptr<cluster::Link> link = cluster::JoinLaunch();
  if (link == nullptr) return command();
  if (link->local_ranks() > 1 && !options.memory_bytes) {
    options.memory_bytes = DefaultBudget() / link->local_ranks();
    options.claims_dir.clear();
  }
  if (options.threads == 0 && link->local_ranks() > 1)
    options.threads = std::max<size_t>(UsableCores() / link->local_ranks(), 1);
  // One hung drive holds up all ranks, so reads give up sooner than on a single machine.
  options.store.timeouts.give_up_seconds = 20;
  options.has_only_a_part = [](const Checkpoint& checkpoint) {
    return cluster::PulledExperts(checkpoint.folder).has_value();
  };
  if (link->rank() > 0) {
    options.warn = [name = link->Name(link->rank())](const std::string& text) {
      Warn(name + ": " + text);
    };
    cluster::ServeAsWorker(*link, model, options, kVersion);
    return kExitDone;
  }
  options.make_peers = [&](ModelRunner& runner) {
    return cluster::Coordinator(*link, runner, {kVersion, weights, Note});
  };
  return command();
}

}  // namespace sluice::cli
