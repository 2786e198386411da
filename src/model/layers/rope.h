#pragma once

#include <cstddef>
#include <vector>

#include "model/checkpoint/model_config.h"

namespace sluice {

// Rotary position codes over `width` channels.
class RopeTable {
 public:
  RopeTable(const RopeConfig& rope, size_t width);

  const std::vector<float>& frequencies() const { return frequencies_; }
  // What attention's scores are multiplied by, besides the usual.
  float score_factor() const { return score_factor_; }

  // Appends rows for Backend::Rope.
  void AppendCosSin(size_t position, size_t rows, std::vector<float>& cos_sin) const;

 private:
  std::vector<float> frequencies_;
  float amplitude_;
  float score_factor_;
};

}  // namespace sluice
