#include "tools/plan/costs.h"

namespace sluice::plan {

Costs CostsOf(const ModelSkeleton& skeleton, const Timing& prompt, const Timing& token,
              const Workload& workload, const Prices& prices) {
  // A request saves three prefixes: before its last message, and at the ends of the prompt and of
  // the answer.
  constexpr size_t kStatesSaved = 3;
  const StateShape& state = skeleton.model().state;
  const auto written = static_cast<double>(
      sizeof(float) *
      (kStatesSaved * state.recurrent_floats +
       (state.Blocks(workload.prompt_tokens + workload.answer_tokens) + kStatesSaved - 1) *
           state.block_floats()));
  const auto answer = static_cast<double>(workload.answer_tokens);

  Costs costs = {.request_seconds = prompt.seconds + (answer - 1) * token.seconds};
  const double requests_a_day = workload.hours_a_day * 3600 / costs.request_seconds;
  costs.tokens_a_day = requests_a_day * answer;
  costs.read_bytes_a_day = requests_a_day * (prompt.read_bytes + (answer - 1) * token.read_bytes);
  costs.written_bytes_a_day = requests_a_day * written;
  const double days_a_million = 1e6 / costs.tokens_a_day;
  if (prices.watts) {
    costs.kilowatt_hours_a_million = *prices.watts / 1000 * workload.hours_a_day * days_a_million;
    if (prices.kilowatt_hour)
      costs.energy_a_million = *costs.kilowatt_hours_a_million * *prices.kilowatt_hour;
  }
  if (prices.hardware)
    costs.hardware_a_million = *prices.hardware * days_a_million / (365.25 * prices.years);
  if (prices.api)
    costs.api_a_million = prices.api->first * static_cast<double>(workload.prompt_tokens) / answer +
                          prices.api->second;
  return costs;
}

}  // namespace sluice::plan
