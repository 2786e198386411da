// What a family's file says about a model: its layers, each with the tensors that it owns. Nothing
// here has been read or loaded. model/decoder.h derives from it both the store's catalog of weights
// and the stages of the forward pass.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <variant>
#include <vector>

#include "model/model.h"
#include "model/vectors.h"

namespace sluice {

// Attention of any kind, or a dense MLP: a function of the normed residual stream.
class Sublayer {
 public:
  virtual ~Sublayer() = default;

  // What a row costs besides the matmuls by the sublayer's matrices.
  virtual RowCost extra_cost() const { return {}; }
  // Advances the tile's sequences in this sublayer, and returns its output in a temporary.
  virtual Tensor Forward(const Tile& tile, const Tensor& x) const = 0;
};

// How one sublayer reads the residual stream, and how its output joins the stream.
class Residual {
 public:
  virtual ~Residual() = default;

  // Returns the sublayer's normed input in a temporary.
  virtual Tensor Read(const Tile& tile) const = 0;
  // Adds `output` to the stream. A mixture of experts may call it twice for the same rows: for its
  // shared experts, and then for its routed ones.
  virtual void Write(const Tile& tile, const Tensor& output) const = 0;
};

// Loads a part's small tensors, and adds what the part keeps of a sequence to the model's shapes.
// Loaders are called in the order of the forward pass.
template <typename Part>
using Loader = std::function<std::shared_ptr<const Part>(VectorLoader&, Model&)>;

struct SublayerSpec {
  std::vector<WeightRef> matrices;  // They are read together, as one block of the spine.
  WeightRef exact;  // The one of `matrices` that `--spine int8` must not round, if any.
  Loader<Sublayer> load;
};

// A mixture of experts. The parts that a model does not have are empty.
struct MoeTensors {
  WeightRef router;
  TensorRef router_bias;
  WeightRef latent_down, latent_up;  // Around the routed experts, if these work on a narrower row.
  TensorRef latent_norm;
  MlpWeights shared;
  std::vector<MlpWeights> experts;
};

using FeedForwardSpec = std::variant<SublayerSpec, MoeTensors>;

struct Layer {
  Loader<Residual> attention_residual;
  SublayerSpec attention;
  // In a layer with experts this is loaded twice, the first time before attention, for prefetch.
  Loader<Residual> feed_forward_residual;
  FeedForwardSpec feed_forward;

  const MoeTensors* moe() const { return std::get_if<MoeTensors>(&feed_forward); }
};

struct Architecture {
  TensorRef embedding;
  std::vector<Layer> layers;
  Loader<Residual> head_residual;
  WeightRef head;
  float embedding_scale = 1;
  float logit_divisor = 1;
  // Set where Sluice can run fewer positions than config.json allows. The reason completes the
  // sentence "this model takes at most N positions: ...".
  size_t max_positions = SIZE_MAX;
  std::string max_positions_reason;
};

}  // namespace sluice
