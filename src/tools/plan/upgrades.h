// Ranks hardware upgrades by the decode speed that each is predicted to give.
#pragma once

#include <string>
#include <vector>

#include "tools/plan/forecast.h"

namespace sluice::plan {

struct Upgrade {
  std::string change;
  double token_seconds;
};

// Tries one change to `machine` at a time. Returns those with which the model fits, the fastest
// first.
std::vector<Upgrade> RankUpgrades(const Forecaster& forecaster, const Machine& machine,
                                  const Setting& setting);

}  // namespace sluice::plan
