// Reads model.safetensors.index.json, which says which shard holds each tensor.
#pragma once

#include <functional>
#include <string_view>

#include "os/storage.h"

namespace sluice {

// The views last only for the call. `shard` is a relative path that stays inside the model's
// folder.
using IndexVisitor = std::function<void(std::string_view tensor, std::string_view shard)>;

// Calls `visit` for each entry of a model.safetensors.index.json. Throws kCheckpoint.
void ReadShardIndex(const File& index, const IndexVisitor& visit);

}  // namespace sluice
