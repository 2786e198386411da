#include "tools/plan/cluster.h"

#include <algorithm>
#include <vector>

#include "base/hash.h"

namespace sluice::plan {
namespace {

// A round trip over Ethernet, with the polling at both ends. This is an estimate, not a
// measurement.
constexpr double kRoundTripSeconds = 0.4e-3;
constexpr size_t kDraws = 4096;

// The experts of one token that fall to a rank, and how many of those miss its cache.
struct RankLoad {
  double used = 0, missed = 0;
};

SlowestRank WaitFor(const ParallelLayer& layer, const std::vector<RankLoad>& loads) {
  const auto workers = static_cast<double>(layer.ranks - 1);
  const double inputs = kRoundTripSeconds + workers * layer.send;
  const double results = (static_cast<double>(layer.top_k) - loads.front().used) * layer.send;
  SlowestRank slowest = {.sending = inputs + results};
  for (const RankLoad& load : loads) {
    const bool is_coordinator = &load == &loads.front();
    if (load.used == 0 && !is_coordinator) continue;
    const double computing = layer.shared_experts + (load.used + load.missed) * layer.compute;
    const double reading =
        load.missed * layer.read + 2 * std::min(load.missed, 1.0) * layer.compute;
    slowest.seconds = std::max(
        slowest.seconds, Overlapped(is_coordinator ? computing : computing + inputs, reading));
    slowest.reading = std::max(slowest.reading, reading);
  }
  slowest.seconds = Overlapped(slowest.seconds, layer.shared_experts + slowest.sending);
  return slowest;
}

}  // namespace

SlowestRank WaitForSlowest(const ParallelLayer& layer) {
  SlowestRank mean;
  for (size_t draw = 0, noise = 0; draw < kDraws; ++draw) {
    std::vector<RankLoad> loads(layer.ranks);
    for (size_t i = 0; i < layer.top_k; ++i) {
      const size_t rank = Scramble(noise++) % layer.ranks;
      const double chance = std::ldexp(static_cast<double>(Scramble(noise++)), -64);
      loads[rank].used += 1;
      loads[rank].missed +=
          chance < (rank == 0 ? layer.coordinator_hit_rate : layer.worker_hit_rate) ? 0 : 1;
    }
    const SlowestRank one = WaitFor(layer, loads);
    mean = {mean.seconds + one.seconds / kDraws, mean.reading + one.reading / kDraws,
            mean.sending + one.sending / kDraws};
  }
  return mean;
}

}  // namespace sluice::plan
