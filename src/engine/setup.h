#pragma once

#include <filesystem>
#include <optional>

#include "engine/options.h"
#include "model/checked_model.h"
#include "os/memory_claim.h"

// From options to a budget and a store, for an engine and for a rank that has only experts.
namespace sluice {

// Returns the budget of the whole process, and takes `claim` for it where the options say so.
uint64_t ClaimBudget(const EngineOptions& options, const Checkpoint& checkpoint,
                     std::optional<MemoryClaim>& claim);

// The opening that these describe cannot be stopped.
OpenOptions OpenOptionsOf(const EngineOptions& options);

StoreOptions StoreOptionsOf(const Checkpoint& checkpoint, const EngineOptions& options);
StoreSetting StoreSettingOf(const std::optional<StateDir>& state, const EngineOptions& options,
                            Backend& backend, Sources shards);

void WarnOfSlowReads(const Checkpoint& checkpoint, const EngineOptions& options);

}  // namespace sluice
