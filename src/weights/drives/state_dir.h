// The paths in a state folder, which holds the files that Sluice derives from one set of weights.
// weights/integrity/state_lookup.h finds the folder of a model.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <utility>

#include "weights/drives/source.h"

namespace sluice {

// $XDG_CACHE_HOME/sluice or ~/.cache/sluice. Empty if neither variable is set.
std::filesystem::path DefaultStateDir();

// The name for a state folder: that of `model_folder`, for people, and then `key` in hexadecimal.
std::string StateFolderName(const std::filesystem::path& model_folder, uint64_t key);

class StateDir {
 public:
  static constexpr std::string_view kShareSuffix = ".share";

  explicit StateDir(std::filesystem::path folder) : folder_(std::move(folder)) {}

  const std::filesystem::path& folder() const { return folder_; }
  std::filesystem::path weights_path() const { return folder_ / "weights.id"; }
  std::filesystem::path placement_path() const { return folder_ / "placement.json"; }
  std::filesystem::path lock_path() const { return folder_ / "upkeep.lock"; }

  // Where this model's share files lie within `named`, a folder that the user has given for them.
  std::filesystem::path ShareFolder(const std::filesystem::path& named) const {
    return named / ("sluice-" + folder_.filename().string());
  }
  std::filesystem::path SharePath(const std::filesystem::path& named, const Source& source) const {
    return ShareFolder(named) / (source.name + std::string(kShareSuffix));
  }

 private:
  std::filesystem::path folder_;
};

}  // namespace sluice
