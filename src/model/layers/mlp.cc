#include "model/layers/mlp.h"

namespace sluice {
namespace {

class Mlp final : public Sublayer {
 public:
  Mlp(const MlpWeights& weights, const GluLimits& limits) : w_(weights), limits_(limits) {}

  Tensor Forward(const Tile& tile, const Tensor& x) const override {
    const auto [gate, up] = tile.ProjectAll(x, w_.gate, w_.up);
    tile.ops.Glu(gate, up, limits_);
    return tile.Project(w_.down, gate);
  }

 private:
  MlpWeights w_;
  GluLimits limits_;
};

}  // namespace

SublayerSpec DenseMlp(const MlpWeights& w, const GluLimits& limits) {
  return {.matrices = {w.gate, w.up, w.down},
          .load = [=](auto&, auto&) { return std::make_shared<Mlp>(w, limits); }};
}

}  // namespace sluice
