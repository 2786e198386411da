// Rotary position embeddings (RoPE): each pair's frequency, scaled for a longer context as YaRN or
// Llama 3 does it, and the cosines and sines that Backend::Rope takes.
#pragma once

#include <cstddef>
#include <vector>

#include "model/tile.h"

namespace sluice {

struct RopeConfig {
  enum class Stretch { kNone, kYarn, kByWavelength };

  double theta = 0;
  double factor = 1;
  size_t original_positions = 0;
  // A pair that rotates more than `beta_fast` times within the original positions keeps its
  // frequency. One that rotates less than `beta_slow` times has it divided by `factor`.
  double beta_fast = 0, beta_slow = 0;
  double mscale = 0, mscale_all_dim = 0;
  Stretch stretch = Stretch::kYarn;

  bool operator==(const RopeConfig&) const = default;
};

class RopeTable {
 public:
  // `width` is the number of a head's channels that are rotated.
  RopeTable(const RopeConfig& rope, size_t width);

  // YaRN's factor on attention's scores, which comes on top of 1 / sqrt(head width).
  float score_factor() const { return score_factor_; }

  // Appends `width` floats for each of `rows` positions from `position` on, for Backend::Rope.
  void AppendCosSin(size_t position, size_t rows, std::vector<float>& cos_sin) const;
  // Returns those floats for each of the tile's rows, in a temporary. With `inverse` they undo the
  // rotation.
  Tensor OfRows(const Tile& tile, bool inverse = false) const;
  // Returns them for the first position of each group of `period` that ends within `run`.
  Tensor OfGroups(const Tile& tile, const Run& run, size_t period) const;

  size_t width() const { return 2 * frequencies_.size(); }

 private:
  std::vector<float> frequencies_;
  float amplitude_;
  float score_factor_;
};

}  // namespace sluice
