// Turns predicted speeds into daily throughput, drive wear and cost, for `sluice plan`.
#pragma once

#include <optional>

#include "tools/plan/forecast.h"

namespace sluice::plan {

// Requests of one size, which run one after another.
struct Workload {
  size_t prompt_tokens = 2000;
  size_t answer_tokens = 1000;
  double hours_a_day = 8;
};

// The prices may be in any currency, as long as it is the same for all.
struct Prices {
  std::optional<double> watts;  // The power drawn at the wall while the machine works.
  std::optional<double> kilowatt_hour;
  std::optional<double> hardware;
  double years = 3;  // The time over which `hardware` is written off.
  // An API's prices for a million input and output tokens.
  std::optional<std::pair<double, double>> api;
};

// The figures named `*_a_million` are for a million generated tokens, including their prompts. Each
// is absent if a price that it needs was not given.
struct Costs {
  double request_seconds = 0;
  double tokens_a_day = 0;
  double read_bytes_a_day = 0;
  double written_bytes_a_day = 0;
  std::optional<double> kilowatt_hours_a_million;
  std::optional<double> energy_a_million, hardware_a_million, api_a_million;
};

// `prompt` is the prefill of one of the workload's requests, and `token` one of its decode steps.
Costs CostsOf(const ModelSkeleton& skeleton, const Timing& prompt, const Timing& token,
              const Workload& workload, const Prices& prices);

}  // namespace sluice::plan
