// `sluice clean`: removes what Sluice has derived from models, and never a model's own files.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <vector>

#include "engine/engine.h"

namespace sluice {

struct CleanReport {
  uint64_t prefix_bytes = 0;  // The bytes freed of saved prefixes and batches' unfinished answers.
  uint64_t other_bytes = 0;   // The bytes freed of shares, packed spines and checksums.
  std::vector<std::filesystem::path> removed_states;
};

// Removes saved prefixes, and all that was derived from models that are gone. A model whose drive
// is away is not gone. With `all` it removes all that was derived from any model. `model` limits
// this to one model, which may be damaged or gone. Throws kInput if nothing is known of that one.
CleanReport Clean(const std::optional<std::filesystem::path>& model, bool all,
                  const EngineOptions& options);

}  // namespace sluice
