#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "weights/hub/manifest.h"

namespace sluice::hub {

// The folders of one repository, and the commit that they are pinned to.
class FolderSet {
 public:
  struct Found {
    std::filesystem::path path;
    bool checked;  // An earlier pull has given it its name.
  };

  // Asks the hub only for what their manifests do not say. Writes nothing. Throws kUsage if they
  // hold something else, or are not all of a set.
  FolderSet(Hub& hub, const std::string& name, const std::optional<std::string>& revision,
            std::vector<std::filesystem::path> folders);

  // The first is for the small files.
  const std::vector<std::filesystem::path>& folders() const { return folders_; }
  // Whether an earlier pull has had all of them.
  bool known() const;
  std::optional<Found> Find(const RemoteFile& remote) const;

  void Save();

  Manifest manifest;

 private:
  std::vector<std::filesystem::path> folders_;
  std::vector<bool> had_manifest_;
};

}  // namespace sluice::hub
