// Decides which folder each file of a download goes into, when a model is spread over several
// drives.
#pragma once

#include <optional>
#include <vector>

#include "os/storage.h"

namespace sluice::hub {

// A file that is still to be downloaded, wholly or in part.
struct PendingFile {
  uint64_t bytes = 0;
  uint64_t held_bytes = 0;       // How much of it is in `folder` already.
  std::optional<size_t> folder;  // The folder where it has begun, or must go.
  bool movable = true;
};

// Returns the index of a folder for each file: the one where it has begun if the rest fits there,
// and otherwise such that the drives fill at the same pace. `spaces` has an element for each
// folder. Returns nothing if the files do not fit.
std::optional<std::vector<size_t>> Spread(std::span<const PendingFile> files,
                                          std::span<const Space> spaces);

// The free space of the drives, each counted once, less what a download must leave free.
uint64_t UsableRoom(std::span<const Space> spaces);

}  // namespace sluice::hub
