#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "tools/maintenance/model_files.h"
#include "weights/drives/placement.h"
#include "weights/integrity/work.h"

// The files in shares' folders. Failures throw kIo.
namespace sluice {

// Whether the drive that the folder was on is where it was. The folder itself may be gone.
bool DriveIsPresent(Storage& storage, const Placement::Folder& folder);

// Of a model's share in `named`, with staged files and probes. Nothing else there is ours.
std::vector<std::filesystem::path> FilesOfShare(const StateDir& state,
                                                const std::filesystem::path& named);
inline constexpr std::string_view kProbeSuffix = ".probe";

// Absent unless the folder has the very file that its cut calls for. Only its header is checked.
std::optional<ShareFile> OpenPlannedShare(const ModelFiles& files, const Placement::Folder& folder,
                                          const Source& source);

// Reads the original once, and writes its file in each of `folders`. It checks the original
// on the way, and refuses a damaged one.
void WriteShares(const ModelFiles& files, const Source& source,
                 std::span<const Placement::Folder* const> folders, Work& work);

}  // namespace sluice
