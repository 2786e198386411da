// The stages of a mixture-of-experts layer around its routed experts: prefetch, routing, the shared
// experts, and combining. model/routed_experts.h runs the routed experts in between.
#pragma once

#include <span>
#include <vector>

#include "model/architecture.h"
#include "model/checkpoint/model_config.h"

namespace sluice {

class Moe {
 public:
  // Lists the layer's matrices in the spine, which are all but the routed experts.
  static std::vector<WeightRef> Matrices(const MoeTensors& tensors);

  // `moe_layer` counts only the layers with experts. The configuration and tensors must outlive it.
  // Throws kCheckpoint if a token is assigned an expert that does not exist.
  Moe(const ModelConfig& config, const MoeTensors& tensors, VectorLoader& load, size_t moe_layer);

  // Votes in Activations::votes for the experts that the stream would now be routed to.
  void Prefetch(const Tile& tile, const Residual& residual) const;
  // Appends each row's experts and their weights to Activations::routing.
  void Route(const Tile& tile, const Tensor& x) const;
  // Completes the routed experts' inputs, and adds the shared experts' output to the stream.
  void Share(const Tile& tile, const Residual& residual) const;
  // Adds the routed experts' output to the residual stream.
  void Combine(const Tile& tile, const Residual& residual) const;

  RowCost route_cost() const;
  RowCost share_cost() const;
  RowCost combine_cost() const;

 private:
  // Returns the router's scores in the host's memory, as [tile rows, experts]. A softmax router's
  // are still logits.
  std::vector<float> Scores(const Tile& tile, const Tensor& x) const;
  // Returns the top_k experts of each row, best first.
  std::vector<uint32_t> Choices(const Tile& tile, std::span<const float> scores) const;
  // Computes the weights of one row's `experts`. It may overwrite the row's `scores`.
  void Weigh(std::span<float> scores, std::span<const uint32_t> experts,
             std::span<float> weights) const;

  const ModelConfig& config_;
  const MoeTensors& t_;
  size_t moe_layer_;
  std::vector<float> bias_;
  std::vector<uint32_t> experts_by_token_;
  Buffer latent_gain_;
};

}  // namespace sluice
