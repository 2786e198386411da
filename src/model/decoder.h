#pragma once

#include "backend/backend.h"
#include "model/checkpoint/checkpoint.h"
#include "model/model.h"
#include "model/vectors.h"
#include "weights/store/store.h"

namespace sluice::decoder {

ExpertShape ExpertShapeOf(const ModelConfig& config);

// The checkpoint must outlive the store that is made from this.
Catalog MakeCatalog(const Checkpoint& checkpoint, SpineForm form = SpineForm::kExact);

// Reads the small tensors. `store` must come from MakeCatalog, and all three outlive the result.
Model MakeModel(const Checkpoint& checkpoint, Store& store, Backend& backend);
// For one that is never run, the small tensors may come from anywhere.
Model MakeModel(const Checkpoint& checkpoint, const FloatReader& read, Backend& backend);

}  // namespace sluice::decoder
