#include "model/model.h"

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
  return {flops + other.flops, flops_per_position + other.flops_per_position,
          scratch_floats + other.scratch_floats};
}

void Model::Keep(Backend& backend, Sequence& sequence, size_t rows) const {
  if (rows > 0) {
    for (const auto& replay : replays) replay(backend, sequence, rows);
  }
  sequence.Commit(rows);
}

}  // namespace sluice
