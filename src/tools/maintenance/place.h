// `sluice place`: copies a share of a model's weights to each further drive, so that all drives can
// be read at once.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "tools/maintenance/drive_survey.h"
#include "tools/maintenance/model_files.h"

namespace sluice {

struct PlaceTarget {
  std::filesystem::path folder;
  std::optional<uint64_t> limit_bytes;  // A cap on the size of the share in `folder`.
};

struct PlaceReport {
  struct Drive : SurveyedDrive {
    uint64_t share_bytes = 0;
  };

  std::vector<Drive> drives;
  bool spine_shared = false;  // Whether the shares hold parts of the spine too.
  uint64_t written_bytes = 0;
  // The read speeds with and without the shares, predicted from the drives' speeds.
  double bytes_per_second = 0;
  double unshared_bytes_per_second = 0;
  std::string advice;  // What more space would gain; empty if nothing.
};

// Writes shares to `targets` and to the folders that have one already, leaving out those whose
// drive is not mounted. The spine is shared if it would stream under `options.engine`. Returns
// nothing if stopped. If it is killed at any point, the model still runs, and the next call
// resumes.
std::optional<PlaceReport> Place(const std::filesystem::path& model,
                                 std::span<const PlaceTarget> targets,
                                 const MaintenanceOptions& options);

}  // namespace sluice
