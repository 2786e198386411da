#pragma once

#include "weights/drives/placement.h"
#include "weights/drives/reader.h"
#include "weights/drives/source.h"
#include "weights/drives/state_dir.h"

// Gives sources their shares. Anything wrong with a share costs only a warning.
namespace sluice {

// Opens the shares' files, all drives at once, and leaves out a drive that does not answer. A
// thread may be left behind in a call to `storage` for that.
void AttachShares(Storage& storage, const StateDir& state, const Placement& placement,
                  const Sources& sources, const IoTimeouts& timeouts, const Warner& warn);

}  // namespace sluice
