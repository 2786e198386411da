#include "model/layers/moe.h"

#include <algorithm>

#include "base/thread_pool.h"
#include "weights/safetensors/refusal.h"

namespace sluice {

std::vector<WeightRef> Moe::Matrices(const MoeTensors& t) {
  return {t.router,    t.latent_down, t.latent_up,  t.shared.gate,
          t.shared.up, t.shared.down, t.shared_gate};
}

Moe::Moe(const ModelConfig& config, const MoeTensors& tensors, VectorLoader& load, size_t moe_layer)
    : config_(config),
      t_(tensors),
      moe_layer_(moe_layer),
      bias_(load.Floats(t_.router_bias)),
      latent_gain_(load.Row(t_.latent_norm)) {
  bias_.resize(config.moe.experts);
  for (const int64_t expert : load.Integers(t_.experts_by_token)) {
    if (static_cast<uint64_t>(expert) >= config.moe.experts) {
      Refuse("the checkpoint is damaged: it routes token {} to expert {} of {}. Download it again.",
             experts_by_token_.size() / config.moe.top_k, expert, config.moe.experts);
    }
    experts_by_token_.push_back(static_cast<uint32_t>(expert));
  }
}

std::vector<float> Moe::Scores(const Tile& tile, const Tensor& x) const {
  const Tensor device_scores = tile.Project(t_.router, x);
  if (config_.moe.score == RouterScore::kSigmoid) tile.ops.Sigmoid(device_scores);
  if (config_.moe.score == RouterScore::kSqrtSoftplus) tile.ops.SqrtSoftplus(device_scores);
  std::vector<float> scores(tile.rows * config_.moe.experts);
  tile.ops.Download(device_scores, scores);
  return scores;
}

std::vector<uint32_t> Moe::Choices(const Tile& tile, std::span<const float> scores) const {
  const size_t width = config_.moe.experts, top_k = config_.moe.top_k;
  std::vector<uint32_t> experts(tile.rows * top_k);
  if (t_.experts_by_token) {
    for (const Run& run : tile.runs) {
      for (size_t i = 0; i < run.rows; ++i) {
        std::copy_n(&experts_by_token_[run.sequence->tokens()[run.position + i] * top_k], top_k,
                    &experts[(run.tile_row + i) * top_k]);
      }
    }
    return experts;
  }
  tile.ops.threads()->Run(tile.rows, [&](size_t row, size_t) {
    ChooseExperts(scores.subspan(row * width, width), bias_,
                  std::span(experts).subspan(row * top_k, top_k));
  });
  return experts;
}

void Moe::Weigh(std::span<float> scores, std::span<const uint32_t> experts,
                std::span<float> weights) const {
  const MoeConfig& moe = config_.moe;
  // A softmax that is renormalised over the chosen experts needs only their exponentials.
  if (moe.score == RouterScore::kSoftmax && moe.renormalize) {
    Exponentiate(scores, experts);
  } else if (moe.score == RouterScore::kSoftmax) {
    Softmax(scores);
  }
  WeighExperts(scores, experts, moe.renormalize, moe.scale, weights);
}

void Moe::Prefetch(const Tile& tile, const Residual& residual) const {
  const std::vector<uint32_t> experts =
      Choices(tile, t_.experts_by_token ? std::vector<float>() : Scores(tile, residual.Peek(tile)));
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
  if (!t_.latent_down) tile.ops.Copy(x, tile.Of(tile.activations.experts.inputs()));
  std::vector<float> all_scores = Scores(tile, x);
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
      Weigh(scores, experts, weights);
      run.listener->OnRoute(run.position + i, moe_layer_, experts, weights);
      routing.rows.push_back(static_cast<uint32_t>(run.pass_row + i));
      routing.experts.insert(routing.experts.end(), experts.begin(), experts.end());
      routing.weights.insert(routing.weights.end(), weights.begin(), weights.end());
    }
  }
}

void Moe::Share(const Tile& tile, const Residual& residual) const {
  const Tensor inputs = tile.Of(tile.activations.experts.inputs());
  // Reading the residual stream again costs less than keeping it for every row beside the latent.
  const Tensor x = t_.latent_down ? residual.Read(tile) : inputs;
  std::vector<MatMulArgs> matmuls;
  const auto project = [&](const WeightRef& matrix, const Tensor& out) {
    if (matrix) matmuls.push_back(tile.MatMulOf(matrix, x, out));
    return out;
  };
  project(t_.latent_down, inputs);
  const Tensor gate = project(t_.shared.gate, tile.Take(t_.shared.gate.rows));
  const Tensor up = project(t_.shared.up, tile.Take(t_.shared.up.rows));
  const Tensor output_gate = project(t_.shared_gate, tile.Take(t_.shared_gate.rows));
  if (!matmuls.empty()) tile.ops.MatMul(matmuls);
  if (!t_.shared.gate) return;
  tile.ops.Glu(gate, up, config_.moe.limits);
  const Tensor output = tile.Project(t_.shared.down, gate);
  if (!t_.shared_gate) return residual.Write(tile, output);
  const Tensor gated = tile.Take(output.cols);
  tile.ops.Sigmoid(output_gate);
  tile.ops.MixStreams({output, output_gate, gated, output.cols});
  residual.Write(tile, gated);
}

void Moe::Combine(const Tile& tile, const Residual& residual) const {
  const Tensor sums = tile.Of(tile.activations.experts.sums());
  if (t_.latent_norm) tile.ops.RmsNorm(sums, latent_gain_, config_.norm_epsilon, sums);
  const Tensor output = t_.latent_up ? tile.Project(t_.latent_up, sums) : sums;
  if (t_.shared.gate) {
    residual.WriteMore(tile, output);
  } else {
    residual.Write(tile, output);
  }
}

RowCost Moe::route_cost() const { return RowCost::OfMatMuls({t_.router}); }

RowCost Moe::share_cost() const {
  return RowCost::OfMatMuls(
             {t_.latent_down, t_.shared.gate, t_.shared.up, t_.shared.down, t_.shared_gate}) +
         RowCost{.scratch_floats = t_.shared_gate.cols};
}

RowCost Moe::combine_cost() const { return RowCost::OfMatMuls({t_.latent_up}); }

}  // namespace sluice
