#include "tools/rig/fitted_router.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

#include "base/hash.h"
#include "base/thread_pool.h"
#include "model/routing.h"

namespace sluice {
namespace {

// Unit normal values by the Box-Muller method. std::normal_distribution would give different ones
// with each standard library.
class Normals {
 public:
  explicit Normals(uint64_t seed) : counter_(Scramble(seed)) {}

  float Next() {
    const uint64_t bits = Scramble(counter_++);
    const float radius = std::sqrt(-2 * std::log(static_cast<float>((bits >> 40) + 1) * 0x1p-24f));
    return radius *
           std::cos(static_cast<float>(bits & 0xffffff) * 0x1p-23f * std::numbers::pi_v<float>);
  }

 private:
  uint64_t counter_;
};

// A term of an expert's score that drifts, with a correlation time of `tokens`.
struct Drift {
  float weight;
  float tokens;
};
constexpr std::array<Drift, 3> kDrifts = {{{2.6f, 47}, {2.1f, 15}, {4.9f, 1.55f}}};

// The chance that a prediction's first and its last expert are right. Published for K3 are 92 to
// 95 % and under 30 %, and 56 to 59 % on average.
constexpr double kFirstRankRight = 0.92, kLastRankRight = 0.22;

class LayerRouter {
 public:
  LayerRouter(const RouteShape& shape, size_t layer, uint64_t sequence)
      : normals_(Scramble(sequence) ^ layer),
        guesses_(Scramble(Scramble(sequence) + layer)),
        drifts_(shape.experts),
        scores_(shape.experts),
        ranking_(std::min(2 * shape.top_k, shape.experts)) {
    const auto last = static_cast<float>(std::max<size_t>(shape.layers - 1, 1));
    steadiness_ = std::exp(0.52f * (2 * static_cast<float>(layer) / last - 1));
    Normals model(layer);
    for (auto& drifts : drifts_) {
      const float popularity = model.Next(), excess = std::max(popularity - 1, 0.0f);
      const float lasting =
          2.85f * (popularity + 0.15f * excess * excess) + 0.67f * normals_.Next();
      biases_.push_back(steadiness_ * lasting);
      for (float& drift : drifts) drift = normals_.Next();
    }
  }

  void Next(std::span<uint32_t> experts, std::span<uint32_t> predicted) {
    for (float& score : scores_) score = normals_.Next();
    for (size_t i = 0; i < kDrifts.size(); ++i) {
      const float kept = std::exp(-1 / kDrifts[i].tokens), fresh = std::sqrt(1 - kept * kept);
      for (size_t expert = 0; expert < scores_.size(); ++expert) {
        float& drift = drifts_[expert][i];
        drift = kept * drift + fresh * normals_.Next();
        scores_[expert] += steadiness_ * kDrifts[i].weight * drift;
      }
    }
    ChooseExperts(scores_, biases_, ranking_);
    std::copy_n(ranking_.begin(), experts.size(), experts.begin());
    // A wrong prediction is an expert that was nearly chosen.
    const auto last = static_cast<double>(std::max<size_t>(experts.size() - 1, 1));
    for (size_t rank = 0; rank < experts.size(); ++rank) {
      const double chance =
          std::lerp(kFirstRankRight, kLastRankRight, static_cast<double>(rank) / last);
      const bool right = static_cast<double>(Scramble(guesses_++)) * 0x1p-64 < chance;
      const size_t wrong = experts.size() + rank;
      predicted[rank] = ranking_[right || wrong >= ranking_.size() ? rank : wrong];
    }
  }

 private:
  Normals normals_;
  uint64_t guesses_;      // The counter from which the predictions draw.
  float steadiness_ = 1;  // The formula's w: how much the other terms outweigh a token's noise.
  std::vector<float> biases_;
  std::vector<std::array<float, kDrifts.size()>> drifts_;
  std::vector<float> scores_;
  std::vector<uint32_t> ranking_;  // The chosen experts and as many more, best first.
};

}  // namespace

RouteTrace FittedRoutes(const RouteShape& shape, size_t tokens, uint64_t sequence, size_t threads) {
  std::vector<uint32_t> experts(tokens * shape.per_token()), predictions(experts.size());
  ThreadPool(threads).Run(shape.layers, [&](size_t layer, size_t) {
    LayerRouter router(shape, layer, sequence);
    for (size_t token = 0; token < tokens; ++token) {
      const size_t at = token * shape.per_token() + layer * shape.top_k;
      router.Next({&experts[at], shape.top_k}, {&predictions[at], shape.top_k});
    }
  });
  return {std::move(experts), shape, std::move(predictions)};
}

}  // namespace sluice
