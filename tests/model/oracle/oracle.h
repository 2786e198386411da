#pragma once

#include <limits>
#include <span>
#include <vector>

#include "base/token.h"
#include "model/checkpoint/checkpoint.h"

namespace sluice::test {

struct OracleResult {
  std::vector<std::vector<double>> logits;  // [position][vocabulary]
  // [position][MoE layer, counted from 0][k], by ascending expert.
  std::vector<std::vector<std::vector<int>>> expert_ids;
  std::vector<std::vector<std::vector<double>>> expert_weights;
  // The least by which a chosen expert's biased score beat one that was left out. Below about 1e-5
  // an engine in float32 may rightly choose otherwise.
  double min_route_margin = std::numeric_limits<double>::infinity();
};

// The model's equations as plainly as they can be written, in float64, one token at a time: KDA as
// a recurrence, and MLA with expanded keys and values. It shares no arithmetic with the engine, and
// is for small checkpoints only.
OracleResult RunOracle(const Checkpoint& checkpoint, std::span<const TokenId> tokens);

}  // namespace sluice::test
