#pragma once

#include <span>
#include <vector>

#include "model/vision/vision_checkpoint.h"

// Where patches lie in their image, as rows for so many of them from `first` on.
namespace sluice::vision {

// `table` is stretched over the grid, bilinearly.
std::vector<float> PositionRows(const VisionConfig& config, std::span<const float> table,
                                ImageSize grid, size_t first, size_t count);

// A head's pairs turn with the column and with the row, alternately.
class RopeTable2d {
 public:
  RopeTable2d(size_t head_dim, ImageSize grid);

  // For Backend::Rope.
  std::vector<float> CosSin(size_t first, size_t count) const;

 private:
  size_t head_dim_;
  size_t grid_width_;
  std::vector<float> axis_;  // The turns of each place along either axis.
};

}  // namespace sluice::vision
