// Compresses each group of `period` positions into one entry of the KV cache: a gated mean of their
// projections, which is then normed, and rotated as the group's first position.
#pragma once

#include <vector>

#include "model/layers/recent_rows.h"
#include "model/layers/rope.h"
#include "model/vectors.h"

namespace sluice {

// If the two matrices have twice as many rows as an entry has channels, groups overlap as PoolArgs
// describes.
struct CompressorTensors {
  WeightRef values, gates;
  TensorRef position_bias;  // A row for each position of a group.
  TensorRef norm;

  size_t period() const { return position_bias.rows; }
};

class Compressor {
 public:
  // `rope` rotates the last channels of an entry, and must outlive the compressor.
  Compressor(const CompressorTensors& tensors, float norm_epsilon, const RopeTable& rope,
             VectorLoader& load, Model& model);

  RowCost extra_cost() const;
  // Adds the compressor's matmuls of `x` to `matmuls`, and returns the temporary that they fill.
  Tensor Project(const Tile& tile, const Tensor& x, std::vector<MatMulArgs>& matmuls) const;
  // Takes the run's rows of that temporary, and returns the entries that end within the run.
  Tensor Advance(const Tile& tile, const Run& run, const Tensor& projected) const;

 private:
  // The positions before a group that its entry also takes.
  size_t overlap() const { return t_.values.rows > gain_.cols ? t_.period() : 0; }

  CompressorTensors t_;
  float norm_epsilon_;
  const RopeTable& rope_;
  Buffer position_bias_, gain_;
  RecentRows unfinished_;
};

}  // namespace sluice
