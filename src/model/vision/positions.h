// The position embeddings of an image's patches: a learned table that is added to them, and rotary
// positions in two dimensions. Both give rows for `count` patches from `first` on, in raster order.
#pragma once

#include <span>
#include <vector>

#include "model/vision/vision_checkpoint.h"

namespace sluice::vision {

// Interpolates `table` bilinearly over `grid`, and returns [count, hidden].
std::vector<float> PositionRows(const VisionConfig& config, std::span<const float> table,
                                ImageSize grid, size_t first, size_t count);

// A head's pairs rotate with the patch's column and with its row, alternately.
class RopeTable2d {
 public:
  RopeTable2d(size_t head_dim, ImageSize grid);

  // Returns [count, head_dim] for Backend::Rope.
  std::vector<float> CosSin(size_t first, size_t count) const;

 private:
  size_t head_dim_;
  size_t grid_width_;
  std::vector<float> axis_;  // The cosines and sines of each place along either axis.
};

}  // namespace sluice::vision
