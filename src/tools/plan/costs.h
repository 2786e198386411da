#pragma once

#include <optional>

#include "tools/plan/forecast.h"

namespace sluice::plan {

// Requests of one size, one after another.
struct Workload {
  size_t prompt_tokens = 2000;
  size_t answer_tokens = 1000;
  double hours_a_day = 8;
};

// In any one currency.
struct Prices {
  std::optional<double> watts;  // At the wall, while it works.
  std::optional<double> kilowatt_hour;
  std::optional<double> hardware;
  double years = 3;                              // Over which that is written off.
  std::optional<std::pair<double, double>> api;  // For a million tokens in, and out.
};

// Those for a million tokens count the generated ones, and include their prompts.
struct Costs {
  double request_seconds = 0;
  double tokens_a_day = 0;
  double read_bytes_a_day = 0;
  double written_bytes_a_day = 0;
  std::optional<double> kilowatt_hours_a_million;
  std::optional<double> energy_a_million, hardware_a_million, api_a_million;
};

Costs CostsOf(const Sketch& sketch, const Timing& prompt, const Timing& token,
              const Workload& workload, const Prices& prices);

}  // namespace sluice::plan
