#include "model/layers/compressed_attention.h"

#include <algorithm>
#include <cmath>

namespace sluice {
namespace {

class WindowAndEntries final : public Sublayer {
 public:
  WindowAndEntries(const CompressedAttentionConfig& config,
                   const CompressedAttentionTensors& tensors, VectorLoader& load, Model& model)
      : config_(config),
        t_(tensors),
        rope_(config.rope, config.rope_dim),
        q_gain_(load.Row(t_.q_norm)),
        kv_gain_(load.Row(t_.kv_norm)),
        sinks_(load.Row(t_.sinks)),
        ones_(load.Constant(config.head_dim, 1)),
        window_(model, config.window - 1, config.head_dim) {
    if (!t_.compressor.values) return;
    compressor_.emplace(t_.compressor, config.norm_epsilon, rope_, load, model);
    kv_layer_ = model.state.AddKvLayer(
        {config.head_dim, t_.compressor.period(), t_.indexer_q ? config.indexer.keep : SIZE_MAX});
    if (!t_.indexer_q) return;
    indexed_.emplace(t_.indexer_keys, config, rope_, load, model);
  }

  RowCost extra_cost() const override {
    const double entry_flops = 4.0 * t_.q_b.rows;
    RowCost cost =
        window_.cost() + RowCost{.flops = entry_flops * static_cast<double>(config_.window),
                                 .scratch_floats = t_.q_b.rows + 2 * config_.rope_dim};
    if (!compressor_) return cost;
    const double position_flops = entry_flops / static_cast<double>(t_.compressor.period());
    cost = cost + compressor_->extra_cost();
    if (!indexed_) return cost + RowCost{.flops_per_position = position_flops};
    return cost + indexed_->keys.extra_cost() + indexed_->indexer.cost() +
           RowCost{.flops_per_chosen = position_flops,
                   .most_chosen = config_.indexer.first_dropping_position()};
  }

  Tensor Forward(const Tile& tile, const Tensor& x) const override {
    const Projected in = Project(tile, x);
    const Tensor attended = tile.Take(in.query.cols);
    for (const Run& run : tile.runs) Attend(tile, run, in, run.Of(attended));
    Rotate(tile, attended, config_.heads, rope_.OfRows(tile, /*inverse=*/true));

    const Tensor narrowed = tile.Take(t_.out_a.rows);
    const Matrix stacked = tile.weights(t_.out_a);
    const size_t rank = stacked.rows / config_.output_groups;
    std::vector<MatMulArgs> groups;
    groups.reserve(config_.output_groups);
    for (size_t g = 0; g < config_.output_groups; ++g) {
      groups.push_back({stacked.Rows(g * rank, rank), attended.Cols(g * stacked.cols, stacked.cols),
                        narrowed.Cols(g * rank, rank), tile.precision()});
    }
    tile.ops.MatMul(groups);
    return tile.Project(t_.out_b, narrowed);
  }

 private:
  // The indexer has keys of its own, which are compressed as the entries are.
  struct Indexed {
    Indexed(const CompressorTensors& tensors, const CompressedAttentionConfig& config,
            const RopeTable& rope, VectorLoader& load, Model& model)
        : keys(tensors, config.norm_epsilon, rope, load, model),
          indexer(config.indexer, model.state) {}

    Compressor keys;
    Indexer indexer;
  };

  // What attention takes of each of the tile's rows.
  struct Projected {
    Tensor query, kv;
    Tensor for_entries, for_keys;  // The inputs of the two compressors.
    Indexer::Queries indexer;
  };

  static void Rotate(const Tile& tile, const Tensor& x, size_t heads, const Tensor& cos_sin) {
    tile.ops.Rope(x, heads, cos_sin, {Pairing::kNeighbours});
  }

  Projected Project(const Tile& tile, const Tensor& x) const {
    std::vector<MatMulArgs> matmuls;
    const auto project = [&](const WeightRef& matrix, const Tensor& in) {
      return matmuls.emplace_back(tile.MatMulOf(matrix, in, tile.Take(matrix.rows))).out;
    };
    const bool drops = indexed_ && indexed_->indexer.Drops(tile);
    const Tensor latent = project(t_.q_a, x);
    Projected out = {.kv = project(t_.kv, x)};
    if (compressor_) out.for_entries = compressor_->Project(tile, x, matmuls);
    if (indexed_) out.for_keys = indexed_->keys.Project(tile, x, matmuls);
    if (drops) out.indexer.weights = project(t_.indexer_weights, x);
    tile.ops.MatMul(std::exchange(matmuls, {}));

    tile.ops.RmsNorm(latent, q_gain_, config_.norm_epsilon, latent);
    out.query = project(t_.q_b, latent);
    if (drops) out.indexer.heads = project(t_.indexer_q, latent);
    tile.ops.MatMul(matmuls);

    const Tensor heads = out.query.Reshaped(config_.head_dim), cos_sin = rope_.OfRows(tile);
    tile.ops.RmsNorm(heads, ones_, config_.norm_epsilon, heads);
    tile.ops.RmsNorm(out.kv, kv_gain_, config_.norm_epsilon, out.kv);
    Rotate(tile, out.query, config_.heads, cos_sin);
    Rotate(tile, out.kv, 1, cos_sin);
    if (drops) Rotate(tile, out.indexer.heads, config_.indexer.heads, cos_sin);
    return out;
  }

  void Attend(const Tile& tile, const Run& run, const Projected& in, const Tensor& out) const {
    const Scratch::Scope scope(tile.scratch);
    SparseAttention sparse;
    if (indexed_) {
      const Tensor keys = indexed_->keys.Advance(tile, run, in.for_keys);
      sparse = indexed_->indexer.Choose(tile, run, keys, in.indexer);
    }
    std::vector<Tensor> cache;
    if (compressor_) {
      run.sequence->WriteKvCache(kv_layer_, run.position,
                                 compressor_->Advance(tile, run, in.for_entries));
      cache = run.sequence->KvCache(kv_layer_);
    }
    sparse.period = t_.compressor.period();
    sparse.window_size = config_.window;
    sparse.window_start = run.position - std::min(run.position, config_.window - 1);
    sparse.window = window_.Since(tile, run, run.Of(in.kv), sparse.window_start);
    window_.Append(tile.ops, run, run.Of(in.kv));
    sparse.sinks = sinks_;
    tile.ops.Attention({.heads = config_.heads,
                        .absorbed = run.Of(in.query),
                        .query = run.Of(in.query),
                        .cache = cache,
                        .first_position = run.position,
                        .scale = 1 / std::sqrt(static_cast<float>(config_.head_dim)),
                        .out = out,
                        .sparse = sparse});
  }

  CompressedAttentionConfig config_;
  CompressedAttentionTensors t_;
  RopeTable rope_;
  Buffer q_gain_, kv_gain_, sinks_, ones_;
  RecentRows window_;
  std::optional<Compressor> compressor_;
  size_t kv_layer_ = 0;
  std::optional<Indexed> indexed_;
};

}  // namespace

SublayerSpec CompressedAttention(const CompressedAttentionConfig& config,
                                 const CompressedAttentionTensors& t) {
  return {
      .matrices = {t.q_a, t.q_b, t.kv, t.out_a, t.out_b, t.compressor.values, t.compressor.gates,
                   t.indexer_keys.values, t.indexer_keys.gates, t.indexer_q, t.indexer_weights},
      .load = [=](VectorLoader& load, Model& model) {
        return std::make_shared<WindowAndEntries>(config, t, load, model);
      }};
}

}  // namespace sluice
