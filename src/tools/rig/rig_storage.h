#pragma once

#include <cstddef>
#include <filesystem>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "os/forwarding.h"
#include "tools/simulation/simulated_drives.h"

namespace sluice {

// K3's checkpoint at its real size, in no room at all: each kind of tensor repeats a small pool of
// random weights, and all experts are the same one. A read leaves alone the pages that are right
// already, so an expert costs the processor no copy, as with a real drive.
class RigStorage final : public ForwardingStorage {
 public:
  static constexpr std::string_view kFolder = "/rig";

  // The layers' shards go to `homes` in turn.
  RigStorage(size_t layers, std::vector<std::shared_ptr<SimulatedDrive>> homes);

  std::unique_ptr<File> Open(const std::filesystem::path& path) override;
  // The same bytes, with no wait.
  std::shared_ptr<const File> Unpaced(const File& file) const;

 private:
  struct Entry {
    std::shared_ptr<const File> file;
    std::shared_ptr<SimulatedDrive> drive;
  };

  std::map<std::filesystem::path, Entry> files_;
};

}  // namespace sluice
