// Establishes what a model's weight files hold, so that every later read can be checked. A file is
// read whole when it is first seen, and again whenever something may have written to it.
// docs/internals/checkpoints.md has the rules that tell damage from new weights.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "weights/drives/source.h"
#include "weights/drives/state_dir.h"
#include "weights/integrity/file_history.h"
#include "weights/integrity/registry.h"
#include "weights/integrity/work.h"

namespace sluice {

struct CheckOptions {
  CheckMode mode = CheckMode::kOpen;
  // Takes holes for zeros even in a file that no hash or record vouches for.
  bool allow_holes = false;
  // The files are a hollow stand-in's, whose terabyte of holes is not read.
  bool mostly_holes = false;
  WorkOptions work;
  Warner warn = [](const std::string&) {};
  // State folders of format version 1, for files that the registry has no record of. The first is
  // that of the model's path. The others count only for a file with the size and time they record.
  std::vector<StateDir> version_1;
  // Says whether the packed spine in the first of `version_1` was made from other bytes than a
  // source's checksums describe.
  std::function<bool(const Source&)> differs_from_version_1_spine;
};

// Gives each source its `content` and `sums`, and records them. A damaged file gets those that it
// should have, if they are known. Files that are fetched on demand get only a `content`, since
// their storage checks them.
//
// Returns a finding for each source, or nothing if the work was stopped. In the mode kOpen the
// first damaged file ends the work, and only its finding means anything.
std::optional<std::vector<Finding>> CheckWeightFiles(Registry& registry, const Sources& sources,
                                                     const CheckOptions& options);

}  // namespace sluice
