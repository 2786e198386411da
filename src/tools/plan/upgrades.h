#pragma once

#include <string>
#include <vector>

#include "tools/plan/forecast.h"

namespace sluice::plan {

struct Upgrade {
  std::string change;
  double token_seconds;
};

// Single changes to the machine with which the model fits, the best first.
std::vector<Upgrade> RankUpgrades(const Forecaster& forecaster, const Machine& machine,
                                  const Setting& setting);

}  // namespace sluice::plan
