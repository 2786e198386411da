#pragma once

#include "drives/placement.h"
#include "drives/reader.h"
#include "drives/source.h"
#include "drives/state.h"

// Gives sources their shares. Anything wrong with a share costs only a warning.
namespace sluice {

// Opens the shares' files, all drives at once, and leaves out a drive that does not answer. A
// thread may be left behind in a call to `storage` for that.
void AttachShares(Storage& storage, const ModelState& state, const Placement& placement,
                  const Sources& sources, const Patience& patience, const Warner& warn);

}  // namespace sluice
