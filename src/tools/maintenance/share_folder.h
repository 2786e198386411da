// Lists, opens and writes the files in a share's folder. Failures throw kIo.
#pragma once

#include <filesystem>
#include <optional>
#include <span>
#include <vector>

#include "tools/maintenance/model_files.h"
#include "weights/drives/placement.h"
#include "weights/integrity/work.h"

namespace sluice {

// Whether the drive that `folder` was on is still mounted at the same place. The folder itself may
// be gone.
bool DriveIsPresent(Storage& storage, const Placement::Folder& folder);

// Lists the files of a model's share in the user's folder `named`, including staged files and
// probes. No other file there belongs to Sluice.
std::vector<std::filesystem::path> FilesOfShare(const StateDir& state,
                                                const std::filesystem::path& named);
inline constexpr std::string_view kProbeSuffix = ".probe";

// Opens the share of `source` in `folder`, if it exists and has the planned cut. Only its header is
// checked.
std::optional<ShareFile> OpenPlannedShare(const ModelFiles& files, const Placement::Folder& folder,
                                          const Source& source);

// Reads `source` once, and writes its share in each of `folders`. It checks the source's checksums
// as it reads, and commits no share of a damaged one.
void WriteShares(const ModelFiles& files, const Source& source,
                 std::span<const Placement::Folder* const> folders, Work& work);

}  // namespace sluice
