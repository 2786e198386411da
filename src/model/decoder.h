// Turns a checkpoint's Architecture into the two things that run it: the catalog that tells the
// store which weights are read together, and the stages of the forward pass.
#pragma once

#include <functional>
#include <vector>

#include "model/checkpoint/checkpoint.h"
#include "model/model.h"
#include "model/vectors.h"
#include "weights/store/store.h"

namespace sluice {

// The spine has two blocks for each layer, and then the head. The embedding is read by rows.
constexpr size_t HeadBlock(size_t layers) { return 2 * layers; }

// What a drafter adds to its target's pass: the residual stream after some layers is copied side by
// side into Activations::taps, from which `run` fills the last layers of the KV cache.
struct Taps {
  std::vector<size_t> layers;     // In ascending order.
  std::vector<size_t> kv_widths;  // The width of each of the drafter's layers of the KV cache.
  size_t lookahead = 0;           // KV cache rows that the drafter writes past a sequence's end.
  RowCost cost;
  std::function<void(const Tile&)> run;
};

ExpertShape ExpertShapeOf(const ModelConfig& config);

// The checkpoint must outlive the store that is made from the catalog.
Catalog MakeCatalog(const Checkpoint& checkpoint, SpineForm form = SpineForm::kExact);

// Builds the stages, and reads the small tensors. `store` must have been made from MakeCatalog. The
// checkpoint, the store and the back end must outlive the result.
Model MakeModel(const Checkpoint& checkpoint, Store& store, Backend& backend,
                const Taps& taps = {});
// A model that is only sized, and never run, may take its small tensors from anywhere.
Model MakeModel(const Checkpoint& checkpoint, const FloatReader& read,
                const IntegerReader& read_integers, Backend& backend, const Taps& taps = {});

}  // namespace sluice
