// Finds the drives that hold a model or are to hold its shares, and measures their speed and free
// space for `sluice place`.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <vector>

#include "tools/maintenance/model_files.h"
#include "weights/drives/placement.h"

namespace sluice {

// A drive as ShareLayout sees it. Several folders on one device count as several drives, which
// divide the device's speed and space.
struct SurveyedDrive {
  std::filesystem::path path;
  uint64_t device = 0;
  bool home = false;             // Whether original files of the model are on it.
  std::optional<size_t> folder;  // The index in Placement::folders of the folder for its share.
  uint64_t room_bytes = 0;       // The space for its share, including what that takes now.
  double alone_bytes_per_second = 0;     // Its speed while no other drive is read.
  double together_bytes_per_second = 0;  // Its speed while all drives are read.
};

// Measures the drives of `sources` and `folders`. Returns nothing if stopped. Throws kIo.
std::optional<std::vector<SurveyedDrive>> SurveyDrives(const ModelFiles& files,
                                                       const Sources& sources,
                                                       std::span<const Placement::Folder> folders,
                                                       const MaintenanceOptions& options);

}  // namespace sluice
