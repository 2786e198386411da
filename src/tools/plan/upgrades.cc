// Ranks hardware upgrades by the decode speed that each is predicted to give.
#include <algorithm>
#include <functional>

#include "base/units.h"
#include "tools/plan/forecast.h"

namespace sluice::plan {

std::vector<Upgrade> RankUpgrades(const Forecaster& forecaster, const Machine& machine,
                                  const Setting& setting) {
  constexpr double kDefaultDriveRate = 7e9;  // An NVMe drive on four lanes of PCIe 4.0.
  std::vector<Upgrade> upgrades;
  const auto consider = [&](std::string change, const std::function<void(Machine&)>& apply) {
    Machine better = machine;
    apply(better);
    if (const std::optional<DecodeForecast> decoding = forecaster.Decode(better, setting))
      upgrades.push_back({std::move(change), decoding->token.seconds});
  };
  const double drive = std::max(kDefaultDriveRate, std::ranges::max(machine.drives));
  consider("one more drive of " + FormatRate(drive),
           [&](Machine& m) { m.drives.push_back(drive); });
  consider("twice the memory", [](Machine& m) { m.memory_bytes *= 2; });
  consider("memory twice as fast", [](Machine& m) { m.memory_bytes_per_second *= 2; });
  if (machine.network.ranks > 1) {
    consider("one more machine", [](Machine& m) { ++m.network.ranks; });
    consider("a network ten times as fast", [](Machine& m) { m.network.bytes_per_second *= 10; });
  }
  if (machine.gpu) {
    consider("twice the GPU's memory", [](Machine& m) { m.gpu->memory_bytes *= 2; });
  } else {
    consider("a GPU of " + FormatSize(kDefaultGpu.memory_bytes),
             [](Machine& m) { m.gpu = kDefaultGpu; });
  }
  std::ranges::stable_sort(upgrades, {}, &Upgrade::token_seconds);
  return upgrades;
}

}  // namespace sluice::plan
