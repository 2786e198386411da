// Finds the state folder of a model. A state folder belongs to weights and not to a path: it names
// them in a file of its own, and every copy of those weights uses it. The registry must have a
// state directory, and `model_folder` is the folder with config.json.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <vector>

#include "weights/drives/source.h"
#include "weights/drives/state_dir.h"
#include "weights/integrity/registry.h"

namespace sluice {

// A hash of the sources' contents, in their order.
uint64_t WeightsId(const Sources& sources);

// The state folder for `shards`, which have been checked and found good. It is made if there is
// none. Weights that have replaced others take over their folder, and with it the list of share
// drives, but none of their saved prefixes.
StateDir ClaimState(Registry& registry, const std::filesystem::path& model_folder,
                    const Sources& shards);

// The state folder that the model last used, found without reading its weights. The model may have
// been moved, damaged or deleted since.
std::optional<StateDir> FindState(Registry& registry, const std::filesystem::path& model_folder);

// All state folders, including those of format version 1.
std::vector<StateDir> ListStates(const Registry& registry);

// The folders of format version 1 that may have checksums of the model: that of its path, which
// need not exist, and then those whose own model is no longer where it was. Empty with no state
// directory.
std::vector<StateDir> Version1StatesFor(const Registry& registry,
                                        const std::filesystem::path& model_folder);

// Removes the saved prefixes and unfinished answers that have expired, of any model, and all of
// those in folders of format version 1.
void RemoveUselessPrefixes(const Registry& registry);

// The weights that `state` belongs to. Absent for a folder of version 1 that is not yet adopted.
std::optional<uint64_t> WeightsOf(Storage& storage, const StateDir& state);

// Whether a model that uses `state` is there, or may be on a drive that is away.
bool IsInUse(Registry& registry, const StateDir& state);

}  // namespace sluice
