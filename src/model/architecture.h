// What a family's file says about a model: its layers, each with the tensors that it owns. Nothing
// here has been read or loaded. model/decoder.h derives from it both the store's catalog of weights
// and the stages of the forward pass.
#pragma once

#include <functional>
#include <memory>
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

  // What reading and writing a row cost besides the matmuls by the residual's matrices.
  virtual RowCost extra_cost() const { return {}; }
  // Returns the sublayer's normed input in a temporary. It may leave Activations::stream_weights
  // for Write.
  virtual Tensor Read(const Tile& tile) const = 0;
  // Returns the same and leaves nothing, so it may come between another residual's Read and Write.
  virtual Tensor Peek(const Tile& tile) const { return Read(tile); }
  // Adds `output` to the stream.
  virtual void Write(const Tile& tile, const Tensor& output) const = 0;
  // Adds a further part of the output after Write, as routed experts do after the shared ones.
  virtual void WriteMore(const Tile& tile, const Tensor& output) const { Write(tile, output); }
};

// What a layer adds to the residual stream before its attention, from a table on the drives.
class LayerEmbedding {
 public:
  virtual ~LayerEmbedding() = default;

  virtual RowCost extra_cost() const = 0;
  // Starts reading the rows that the tile's tokens need. It comes a layer before Add.
  virtual void StartReads(const Tile& tile) const = 0;
  virtual void Add(const Tile& tile) const = 0;
};

// Loads a part's small tensors, and adds what the part keeps of a sequence to the model's shapes.
// Loaders are called in the order of the forward pass.
template <typename Part>
using Loader = std::function<std::shared_ptr<const Part>(VectorLoader&, Model&)>;

template <typename Part>
struct PartSpec {
  std::vector<WeightRef> matrices;  // They are read together, in one block of the spine.
  WeightRef exact;  // The one of `matrices` that `--spine int8` must not round, if any.
  Loader<Part> load;
};

using SublayerSpec = PartSpec<Sublayer>;
using ResidualSpec = PartSpec<Residual>;

// A mixture of experts. The parts that a model does not have are empty.
struct MoeTensors {
  WeightRef router;
  TensorRef router_bias;
  TensorRef experts_by_token;  // If given, it chooses the experts, and the router only weighs them.
  WeightRef latent_down, latent_up;  // Around the routed experts, if these work on a narrower row.
  TensorRef latent_norm;
  MlpWeights shared;
  WeightRef shared_gate;  // One row, whose sigmoid scales the shared experts' output.
  std::vector<MlpWeights> experts;
};

using FeedForwardSpec = std::variant<SublayerSpec, MoeTensors>;

struct Layer {
  ResidualSpec attention_residual;
  SublayerSpec attention;
  // In a layer with experts this is loaded twice, the first time before attention, for prefetch.
  ResidualSpec feed_forward_residual;
  FeedForwardSpec feed_forward;
  PartSpec<LayerEmbedding> embedding;  // Most layers have none.

  const MoeTensors* moe() const { return std::get_if<MoeTensors>(&feed_forward); }
};

struct Architecture {
  TensorRef embedding;
  std::vector<Layer> layers;
  ResidualSpec head_residual;
  WeightRef head;
  float embedding_scale = 1;
  float logit_divisor = 1;
  size_t streams = 1;  // The residual streams, each of which starts as the embedding.
};

}  // namespace sluice
