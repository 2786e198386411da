#pragma once

#include <cstdint>
#include <filesystem>
#include <span>

#include "engine/engine.h"

namespace sluice {

// Of the shares in `folders`, or of all if that is empty. Returns the bytes freed. The model itself
// may be gone.
uint64_t RemoveShares(const std::filesystem::path& model,
                      std::span<const std::filesystem::path> folders, const EngineOptions& options);

}  // namespace sluice
