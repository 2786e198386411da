// What `sluice place` has decided for a model: which folders hold shares, and which part of each
// file each holds. It is stored as placement.json in the model's state folder.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "weights/drives/state_dir.h"

namespace sluice {

struct Placement {
  struct Folder {
    std::filesystem::path path;
    std::filesystem::path mount;  // Tells an unmounted drive from a folder that was emptied.
    std::optional<uint64_t> limit_bytes;
    std::map<std::string, Cut> cuts;  // By the source's name. No cut is empty.

    Cut CutOf(const Source& source) const;
  };

  std::vector<Folder> folders;
  // Folders whose drive was away when the others were planned. They rejoin at the next `place`.
  std::vector<Folder> away;
  // Folders whose share was to be removed while its drive was away.
  std::vector<Folder> to_remove;
  bool planned = false;  // The cuts were made for these folders and limits.
  bool finished = true;  // The shares' files are all written.
  std::string advice;    // What more room would gain, in words. It may be empty.

  // Whether `path` is in any of the three lists.
  bool Lists(const std::filesystem::path& path) const;
};

// Returns an empty placement if none was saved. Throws kIo, also if the record is damaged or from a
// later version.
Placement LoadPlacement(Storage& storage, const StateDir& state);
void SavePlacement(Storage& storage, const StateDir& state, const Placement& placement);

}  // namespace sluice
