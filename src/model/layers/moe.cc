#include "model/layers/moe.h"

#include <algorithm>

#include "base/thread_pool.h"

namespace sluice {

std::vector<WeightRef> Moe::Matrices(const MoeTensors& t) {
  return {t.router, t.latent_down, t.latent_up, t.shared.gate, t.shared.up, t.shared.down};
}

Moe::Moe(const ModelConfig& config, const MoeTensors& tensors, VectorLoader& load, size_t moe_layer)
    : config_(config),
      t_(tensors),
      moe_layer_(moe_layer),
      bias_(load.Floats(t_.router_bias)),
      latent_gain_(load.Row(t_.latent_norm)) {
  bias_.resize(config.moe.experts);
}

std::vector<float> Moe::Scores(const Tile& tile, const Tensor& x) const {
  const Tensor device_scores = tile.Project(t_.router, x);
  if (!config_.moe.softmax) tile.ops.Sigmoid(device_scores);
  std::vector<float> scores(tile.rows * config_.moe.experts);
  tile.ops.Download(device_scores, scores);
  for (size_t at = 0; config_.moe.softmax && at < scores.size(); at += config_.moe.experts)
    Softmax(std::span(scores).subspan(at, config_.moe.experts));
  return scores;
}

std::vector<uint32_t> Moe::Choices(const Tile& tile, std::span<const float> scores) const {
  const size_t width = config_.moe.experts, top_k = config_.moe.top_k;
  std::vector<uint32_t> experts(tile.rows * top_k);
  tile.ops.threads()->Run(tile.rows, [&](size_t row, size_t) {
    ChooseExperts(scores.subspan(row * width, width), bias_,
                  std::span(experts).subspan(row * top_k, top_k));
  });
  return experts;
}

void Moe::Prefetch(const Tile& tile, const Tensor& x) const {
  const std::vector<uint32_t> experts = Choices(tile, Scores(tile, x));
  const size_t top_k = config_.moe.top_k;
  for (const Run& run : tile.runs) {
    for (size_t i = 0; i < run.rows; ++i) {
      const auto forced = run.listener->ForcedPrediction(run.position + i, moe_layer_);
      tile.activations.votes.Add(
          forced.empty() ? std::span(experts).subspan((run.tile_row + i) * top_k, top_k) : forced);
    }
  }
}

void Moe::Route(const Tile& tile, const Tensor& x) const {
  const MoeConfig& moe = config_.moe;
  const std::vector<float> all_scores = Scores(tile, x);
  Routing& routing = tile.activations.routing;
  std::vector<uint32_t> all_experts = Choices(tile, all_scores);
  std::vector<float> weights(moe.top_k);
  for (const Run& run : tile.runs) {
    if (run.starts_segment) routing.sequences.push_back(0);
    routing.sequences.back() += run.rows;
    for (size_t i = 0; i < run.rows; ++i) {
      const auto scores =
          std::span(all_scores).subspan((run.tile_row + i) * moe.experts, moe.experts);
      const auto experts =
          std::span(all_experts).subspan((run.tile_row + i) * moe.top_k, moe.top_k);
      const auto forced = run.listener->ForcedRoute(run.position + i, moe_layer_);
      if (!forced.empty()) {
        SLUICE_CHECK(forced.size() == moe.top_k && *std::ranges::max_element(forced) < moe.experts);
        std::ranges::copy(forced, experts.begin());
      }
      WeighExperts(scores, experts, moe.renormalize, moe.scale, weights);
      run.listener->OnRoute(run.position + i, moe_layer_, experts, weights);
      routing.rows.push_back(static_cast<uint32_t>(run.pass_row + i));
      routing.experts.insert(routing.experts.end(), experts.begin(), experts.end());
      routing.weights.insert(routing.weights.end(), weights.begin(), weights.end());
    }
  }
}

void Moe::Share(const Tile& tile, const Residual& residual) const {
  const Tensor x = residual.Read(tile);
  const Tensor inputs = tile.Of(tile.activations.experts.inputs());
  std::vector<MatMulArgs> matmuls;
  const auto project = [&](const WeightRef& matrix, const Tensor& out) {
    if (matrix) matmuls.push_back({tile.weights(matrix), x, out, tile.precision()});
    return out;
  };
  project(t_.latent_down, inputs);
  const Tensor gate = project(t_.shared.gate, tile.Take(t_.shared.gate.rows));
  const Tensor up = project(t_.shared.up, tile.Take(t_.shared.up.rows));
  tile.ops.MatMul(matmuls);
  if (!t_.latent_down) tile.ops.Copy(x, inputs);
  if (!t_.shared.gate) return;
  tile.ops.Glu(gate, up, config_.moe.limits);
  residual.Write(tile, tile.Project(t_.shared.down, gate));
}

void Moe::Combine(const Tile& tile, const Residual& residual) const {
  const Tensor sums = tile.Of(tile.activations.experts.sums());
  if (t_.latent_norm) tile.ops.RmsNorm(sums, latent_gain_, config_.norm_epsilon, sums);
  residual.Write(tile, t_.latent_up ? tile.Project(t_.latent_up, sums) : sums);
}

RowCost Moe::route_cost() const { return RowCost::OfMatMuls({t_.router}); }

RowCost Moe::share_cost() const {
  return RowCost::OfMatMuls({t_.latent_down, t_.shared.gate, t_.shared.up, t_.shared.down});
}

RowCost Moe::combine_cost() const { return RowCost::OfMatMuls({t_.latent_up}); }

}  // namespace sluice
