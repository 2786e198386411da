// The folders that one repository is pulled into, and the commit that they are pinned to.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "weights/hub/manifest.h"

namespace sluice::hub {

class FolderSet {
 public:
  struct Found {
    std::filesystem::path path;
    bool checked;  // An earlier pull has checked the file and given it its name.
  };

  // Reads the folders' manifests, and asks the hub only for what those do not say. It writes
  // nothing. Throws kUsage if the folders hold another repository or commit, or are only some of an
  // earlier pull's.
  FolderSet(Hub& hub, const std::string& name, const std::optional<std::string>& revision,
            std::vector<std::filesystem::path> folders);

  // The first folder takes the small files.
  const std::vector<std::filesystem::path>& folders() const { return folders_; }
  // Whether every folder has a manifest from an earlier pull.
  bool known() const;
  // Looks for `remote` under its final name in all of the folders.
  std::optional<Found> Find(const RemoteFile& remote) const;

  // Writes the manifest into every folder.
  void Save();

  Manifest manifest;

 private:
  std::vector<std::filesystem::path> folders_;
  std::vector<bool> had_manifest_;
};

}  // namespace sluice::hub
