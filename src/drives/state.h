#pragma once

#include <filesystem>
#include <string>

#include "drives/source.h"

namespace sluice {

// $XDG_CACHE_HOME/sluice or ~/.cache/sluice. Empty if neither variable is set.
std::filesystem::path DefaultStateDir();

// Where the files that are derived from one model lie. A model is known by its folder, not by its
// contents: a file that has changed must meet its old checksums.
class ModelState {
 public:
  static constexpr std::string_view kShareSuffix = ".share";

  ModelState(const std::filesystem::path& state_dir, const std::filesystem::path& model_folder);

  const std::filesystem::path& folder() const { return folder_; }
  const std::filesystem::path& model_folder() const { return model_folder_; }

  std::filesystem::path SumsPath(const Source& source) const {
    return folder_ / (source.name + ".sums");
  }
  std::filesystem::path placement_path() const { return folder_ / "placement.json"; }
  std::filesystem::path lock_path() const { return folder_ / "upkeep.lock"; }

  // Within a folder that the user has named for a share.
  std::filesystem::path ShareFolder(const std::filesystem::path& named) const {
    return named / ("sluice-" + folder_.filename().string());
  }
  std::filesystem::path SharePath(const std::filesystem::path& named, const Source& source) const {
    return ShareFolder(named) / (source.name + std::string(kShareSuffix));
  }

 private:
  std::filesystem::path model_folder_;
  std::filesystem::path folder_;
};

}  // namespace sluice
