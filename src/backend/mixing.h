// The arguments of the operations that mix parts of a row, or neighbouring rows, with weights that
// the model computes. Hyper-connections and compressed attention are made of them.
#pragma once

#include <cstddef>

#include "backend/tensor.h"

namespace sluice {

// A row of `x` is n streams of `width` channels, and a row of `out` is m such streams. Stream j of
// `out` becomes the sum over i of (factor * weights[j * n + i]) * (stream i of x), as one chain in
// ascending order. `out` must not overlap `x`.
struct MixStreamsArgs {
  Tensor x;
  Tensor weights;  // [rows, m * n]
  Tensor out;
  size_t width = 0;
  float factor = 1;
  bool accumulate = false;  // The chain starts from `out`, and not from zero.

  constexpr size_t streams_in() const { return x.cols / width; }
  void CheckShapes() const {
    SLUICE_CHECK(x.rows == out.rows && weights.rows == out.rows && x.cols % width == 0);
    SLUICE_CHECK(weights.cols * width == streams_in() * out.cols);
  }
};

// out[r, j] = dot(x[r], vectors[r * step + j]). Each kSegment columns are one dot product of float
// vectors, and those are added in ascending order, so that a GPU can share out a long row.
struct DotProductsArgs {
  static constexpr size_t kSegment = 512;

  Tensor x;
  Tensor vectors;
  Tensor out;
  size_t step = 0;  // It is 0 if all rows take the same vectors.

  void CheckShapes() const {
    SLUICE_CHECK(x.rows == out.rows && x.cols == vectors.cols);
    SLUICE_CHECK(x.rows == 0 || (x.rows - 1) * step + out.cols <= vectors.rows);
  }
};

// Turns logits into the weights of a hyper-connection between n streams, in place. With z = logit *
// scale + bias, a row becomes:
// - n weights with which the streams are read: sigmoid(z) + epsilon. A row may end here.
// - n weights with which the output is added to them: 2 * sigmoid(z).
// - An n x n matrix that mixes them: a softmax of each row of z, plus epsilon. Sinkhorn's iteration
//   then divides columns and rows in turn by their sum plus epsilon, beginning and ending with the
//   columns. The matrix is stored transposed, as MixStreams takes it.
struct StreamWeightsArgs {
  static constexpr size_t kMaxStreams = 16;

  Tensor logits;
  Tensor scale, bias;  // Each is one row, as wide as `logits`.
  size_t streams = 0;
  size_t iterations = 0;  // How often the columns are divided.
  float epsilon = 0;

  constexpr bool writes() const { return logits.cols > streams; }
  void CheckShapes() const {
    SLUICE_CHECK(streams <= kMaxStreams && logits.cols == (writes() ? 2 + streams : 1) * streams);
    SLUICE_CHECK(scale.cols == logits.cols && bias.cols == logits.cols && iterations > 0);
  }
};

// Pools each group of bias.rows rows into one row of `out`. Each channel is the mean of its values,
// weighted by a softmax of gate + bias over the rows, which are summed in ascending order.
//
// If `bias` is twice as wide as `out`, groups overlap: one takes the second half of its own rows'
// channels, after the first half of those of the group before it.
struct PoolArgs {
  // Each row has its values and then its gates. The rows end with the last group's, and begin with
  // the group before the first if there is one to overlap.
  Tensor in;
  Tensor bias;  // A row for each place in a group, as wide as the values.
  Tensor out;

  // The rows of `in` that belong to `group` begin at OwnRow, and those that it takes at FirstRow.
  constexpr size_t OwnRow(size_t group) const { return in.rows - (out.rows - group) * bias.rows; }
  constexpr size_t FirstRow(size_t group) const {
    return bias.cols > out.cols && OwnRow(group) > 0 ? OwnRow(group) - bias.rows : OwnRow(group);
  }
  // The column of `row` that `group` takes for its first channel.
  constexpr size_t FirstCol(size_t group, size_t row) const {
    return row < OwnRow(group) ? 0 : bias.cols - out.cols;
  }
  void CheckShapes() const {
    SLUICE_CHECK(in.cols == 2 * bias.cols && (bias.cols == out.cols || bias.cols == 2 * out.cols));
    SLUICE_CHECK(in.rows % bias.rows == 0 && in.rows >= out.rows * bias.rows);
  }
};

}  // namespace sluice
