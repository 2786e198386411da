#include "tools/plan/cluster.h"

#include <algorithm>
#include <vector>

#include "base/hash.h"

namespace sluice::plan {
namespace {

// There and back over Ethernet, with the polling at both ends. A guess.
constexpr double kRoundTripSeconds = 0.4e-3;
constexpr size_t kDraws = 4096;

struct Load {
  double used = 0, missed = 0;
};

SlowestRank WaitFor(const PooledLayer& layer, const std::vector<Load>& loads) {
  const auto others = static_cast<double>(layer.ranks - 1);
  const double inputs = kRoundTripSeconds + others * layer.send;
  const double results = (static_cast<double>(layer.top_k) - loads.front().used) * layer.send;
  SlowestRank slowest = {.sending = inputs + results};
  for (const Load& load : loads) {
    const bool first = &load == &loads.front();
    if (load.used == 0 && !first) continue;
    const double computing = layer.meanwhile + (load.used + load.missed) * layer.multiply;
    const double reading =
        load.missed * layer.read + 2 * std::min(load.missed, 1.0) * layer.multiply;
    slowest.seconds =
        std::max(slowest.seconds, Together(first ? computing : computing + inputs, reading));
    slowest.reading = std::max(slowest.reading, reading);
  }
  slowest.seconds = Together(slowest.seconds, layer.meanwhile + slowest.sending);
  return slowest;
}

}  // namespace

SlowestRank WaitForSlowest(const PooledLayer& layer) {
  SlowestRank mean;
  for (size_t draw = 0, noise = 0; draw < kDraws; ++draw) {
    std::vector<Load> loads(layer.ranks);
    for (size_t i = 0; i < layer.top_k; ++i) {
      const size_t rank = Scramble(noise++) % layer.ranks;
      const double chance = std::ldexp(static_cast<double>(Scramble(noise++)), -64);
      loads[rank].used += 1;
      loads[rank].missed +=
          chance < (rank == 0 ? layer.first_hit_rate : layer.other_hit_rate) ? 0 : 1;
    }
    const SlowestRank one = WaitFor(layer, loads);
    mean = {mean.seconds + one.seconds / kDraws, mean.reading + one.reading / kDraws,
            mean.sending + one.sending / kDraws};
  }
  return mean;
}

}  // namespace sluice::plan
