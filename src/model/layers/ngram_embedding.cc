#include "model/layers/ngram_embedding.h"

#include <algorithm>
#include <cmath>

#include "model/layers/recurrence.h"

namespace sluice {
namespace {

// Returns the taps as Backend::ShortConvolution takes them, with zeros in the gaps of the dilation.
Buffer DilatedTaps(const TensorRef& conv, size_t dilation, VectorLoader& load) {
  const std::vector<float> stored = load.Floats(conv);
  const size_t span = (conv.cols - 1) * dilation + 1;
  std::vector<float> taps(span * conv.rows);
  for (size_t i = 0; i < stored.size(); ++i)
    taps[i % conv.cols * dilation * conv.rows + i / conv.cols] = stored[i];
  return load.Upload(taps, span);
}

class GatedNgrams final : public LayerEmbedding {
 public:
  GatedNgrams(const NgramEmbeddingTensors& tensors, VectorLoader& load, Model& model)
      : t_(tensors),
        table_(t_.table, load),
        key_gains_(load.Gains(t_.key_norm, t_.gain_offset, model.streams)),
        query_gains_(load.Gains(t_.query_norm, t_.gain_offset, model.streams)),
        conv_gains_(load.Gains(t_.conv_norm, t_.gain_offset, model.streams)),
        taps_(DilatedTaps(t_.conv, t_.dilation, load)),
        convolution_(model, {taps_.rows - 1, taps_.cols, {taps_.cols}, taps_.cols},
                     [this](Backend& ops, std::span<const Tensor> in, const Tensor& history,
                            const Tensor& out) {
                       ops.Copy(in[0], out);
                       ops.ShortConvolution(out, taps_, history);
                     }) {
    model.table_rows += table_.heads();
  }

  RowCost extra_cost() const override {
    return {.scratch_floats = t_.keys.cols + 2 * taps_.cols + key_gains_.rows};
  }

  void StartReads(const Tile& tile) const override {
    std::vector<TensorRef> rows;
    for (const Run& run : tile.runs) {
      for (size_t end = run.position + 1; end <= run.end_position(); ++end)
        table_.AppendRows(std::span(run.sequence->tokens()).first(end), rows);
    }
    std::vector<size_t>& firsts = tile.activations.first_table_rows;
    firsts.resize(tile.activations.sum.rows);
    const size_t first = tile.activations.table_rows.Add(rows);
    for (size_t row = 0; row < tile.rows; ++row)
      firsts[tile.runs.front().pass_row + row] = first + row * table_.heads();
  }

  void Add(const Tile& tile) const override {
    std::vector<float> floats = tile.activations.table_rows.Floats(
        tile.activations.first_table_rows[tile.runs.front().pass_row], tile.rows * table_.heads());
    for (float& each : floats) each *= table_.scale();
    const auto [keys, value] =
        tile.ProjectAll(tile.scratch.Upload(floats, tile.rows), t_.keys, t_.value);
    const Tensor streams = tile.Of(tile.activations.sum), gated = tile.Take(streams.cols);
    tile.ops.MixStreams({value, Gates(tile, keys, streams), gated, value.cols});
    tile.ops.Add(gated, streams, 1);
    NormEachStream(tile, gated, conv_gains_, gated);
    tile.ops.Add(convolution_.Advance(tile, {gated}), streams, 1);
  }

 private:
  void NormEachStream(const Tile& tile, const Tensor& x, const Tensor& gains,
                      const Tensor& out) const {
    tile.ops.RmsNorm(x.Reshaped(gains.cols), gains, t_.norm_epsilon, out.Reshaped(gains.cols));
  }

  // Returns a gate for each stream: the sigmoid of the signed root of its match with its key.
  Tensor Gates(const Tile& tile, const Tensor& keys, const Tensor& streams) const {
    const size_t width = key_gains_.cols;
    const Tensor gates = tile.Take(key_gains_.rows);
    const Scratch::Scope scope(tile.scratch);
    const Tensor queries = tile.Take(streams.cols);
    NormEachStream(tile, keys, key_gains_, keys);
    NormEachStream(tile, streams, query_gains_, queries);
    tile.ops.DotProducts(
        {keys.Reshaped(width), queries.Reshaped(width), gates.Reshaped(1), /*step=*/1});
    // These are a few numbers for each token, so the host takes their roots.
    std::vector<float> matches(gates.rows * gates.cols);
    tile.ops.Download(gates, matches);
    for (float& match : matches) {
      const float size = std::max(std::abs(match) / std::sqrt(static_cast<float>(width)), 1e-6f);
      if (match != 0) match = std::copysign(std::sqrt(size), match);
    }
    tile.ops.Upload(matches, gates);
    tile.ops.Sigmoid(gates);
    return gates;
  }

  NgramEmbeddingTensors t_;
  NgramTable table_;
  Buffer key_gains_, query_gains_, conv_gains_, taps_;
  Recurrence convolution_;
};

}  // namespace

PartSpec<LayerEmbedding> NgramEmbedding(const NgramEmbeddingTensors& t) {
  return {.matrices = {t.keys, t.value}, .load = [=](VectorLoader& load, Model& model) {
            return std::make_shared<GatedNgrams>(t, load, model);
          }};
}

}  // namespace sluice
