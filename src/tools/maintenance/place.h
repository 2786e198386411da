#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "tools/maintenance/drive_survey.h"
#include "tools/maintenance/options.h"

namespace sluice {

struct PlaceTarget {
  std::filesystem::path folder;
  std::optional<uint64_t> limit_bytes;
};

struct PlaceReport {
  struct Drive : SurveyedDrive {
    uint64_t share_bytes = 0;
  };

  std::vector<Drive> drives;
  bool spine_shared = false;
  uint64_t written_bytes = 0;
  // Predicted from the drives' rates.
  double bytes_per_second = 0;
  double unshared_bytes_per_second = 0;
  std::string advice;
};

// Gives shares to `targets` and to the folders that have one already, leaving out those whose drive
// is gone. The spine is shared if it would stream under the engine's options. Absent if stopped.
// Killed at any point, it leaves a model that runs, and goes on from there the next time.
std::optional<PlaceReport> Place(const std::filesystem::path& model,
                                 std::span<const PlaceTarget> targets,
                                 const MaintenanceOptions& options);

}  // namespace sluice
