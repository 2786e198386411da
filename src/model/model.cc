#include "model/model.h"

#include <algorithm>

namespace sluice {

RowCost RowCost::OfMatMuls(const std::vector<WeightRef>& matrices) {
  RowCost cost;
  for (const WeightRef& matrix : matrices) {
    cost.flops += 2 * static_cast<double>(matrix.rows) * matrix.cols;
    cost.scratch_floats += matrix.rows;
  }
  return cost;
}

RowCost RowCost::operator+(const RowCost& other) const {
  return {flops + other.flops,
          flops_per_position + other.flops_per_position,
          scratch_floats + other.scratch_floats,
          flops_per_chosen + other.flops_per_chosen,
          std::max(most_chosen, other.most_chosen),
          run_scratch_floats + other.run_scratch_floats};
}

double RowCost::AttentionFlops(double positions) const {
  return flops_per_position * positions +
         flops_per_chosen * std::min(positions, static_cast<double>(most_chosen));
}

double RowCost::PromptAttentionFlops(double tokens) const {
  const double chosen = std::min(tokens, static_cast<double>(most_chosen));
  return flops_per_position * tokens * tokens / 2 +
         flops_per_chosen * chosen * (tokens - chosen / 2);
}

void Model::Keep(Backend& backend, Sequence& sequence, size_t rows) const {
  if (rows > 0) {
    for (const auto& replay : replays) replay(backend, sequence, rows);
  }
  sequence.Commit(rows);
}

}  // namespace sluice
