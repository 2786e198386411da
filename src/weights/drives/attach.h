// Connects the model's files with their shares, the partial copies of them on other drives.
// Anything wrong with a share costs only a warning.
#pragma once

#include "weights/drives/placement.h"
#include "weights/drives/reader.h"
#include "weights/drives/source.h"
#include "weights/drives/state_dir.h"

namespace sluice {

// Opens the share files that `placement` lists, all drives at once, and adds them to `sources`. A
// drive that does not answer is left out, and its thread may be left behind in a call to `storage`.
void AttachShares(Storage& storage, const StateDir& state, const Placement& placement,
                  const Sources& sources, const IoTimeouts& timeouts, const Warner& warn);

}  // namespace sluice
