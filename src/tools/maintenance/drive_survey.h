#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <vector>

#include "tools/maintenance/model_files.h"
#include "tools/maintenance/options.h"
#include "weights/drives/placement.h"

namespace sluice {

// A drive as the plan sees it. Folders on one device divide its speed and its room.
struct SurveyedDrive {
  std::filesystem::path path;
  uint64_t device = 0;
  bool home = false;             // Originals lie on it.
  std::optional<size_t> folder;  // Of the placement: where its share goes.
  uint64_t room_bytes = 0;       // With what its share takes now.
  double alone_bytes_per_second = 0;
  double together_bytes_per_second = 0;
};

// The drives of `sources` and `folders`, measured. Absent if that was stopped. Throws kIo.
std::optional<std::vector<SurveyedDrive>> SurveyDrives(const ModelFiles& files,
                                                       const Sources& sources,
                                                       std::span<const Placement::Folder> folders,
                                                       const MaintenanceOptions& options);

}  // namespace sluice
