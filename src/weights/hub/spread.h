#pragma once

#include <optional>
#include <vector>

#include "os/storage.h"

namespace sluice::hub {

struct Parcel {
  uint64_t bytes = 0;
  uint64_t held_bytes = 0;       // Of those, in `folder`.
  std::optional<size_t> folder;  // Where it has begun, or must go.
  bool movable = true;
};

// A folder for each parcel: where it has begun if the rest fits there, and otherwise so that the
// drives fill at the same pace. `spaces` has one for each folder. Absent if they do not fit.
std::optional<std::vector<size_t>> Spread(std::span<const Parcel> parcels,
                                          std::span<const Space> spaces);

// Of the drives, each counted once, less what a download must leave free.
uint64_t UsableRoom(std::span<const Space> spaces);

}  // namespace sluice::hub
