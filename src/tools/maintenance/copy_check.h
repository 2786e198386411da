// Checks the copies that Sluice itself makes of a model's weights: shares and the packed spine.
#pragma once

#include <memory>
#include <optional>

#include "tools/maintenance/model_files.h"
#include "weights/integrity/work.h"

namespace sluice {

// Whether `share` matches the checksums of `source`. If `share` is null, the source's own file is
// checked. The result means nothing if `work` was stopped.
bool CopyIsIntact(const std::shared_ptr<Source>& source, const ShareFile* share, Work& work);

// Returns whether the packed spine was removed, or nothing if the check was stopped.
std::optional<bool> RemovePackedSpineIfDamaged(ModelFiles& files,
                                               const MaintenanceOptions& options);

}  // namespace sluice
