#pragma once

#include <cstddef>
#include <vector>

namespace sluice {

// Rotary positions, and how their slow frequencies are stretched for a longer context.
struct RopeConfig {
  enum class Stretch { kNone, kYarn, kByWavelength };

  double theta = 0;
  double factor = 1;
  size_t original_positions = 0;
  double beta_fast = 0, beta_slow = 0;  // Turns within those: more are left, fewer fully stretched.
  double mscale = 0, mscale_all_dim = 0;
  Stretch stretch = Stretch::kYarn;
};

// Rotary position codes over `width` channels.
class RopeTable {
 public:
  RopeTable(const RopeConfig& rope, size_t width);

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
