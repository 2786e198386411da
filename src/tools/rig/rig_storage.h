// Any model's checkpoint at its real size, with no files and little memory. Each kind of tensor
// repeats a small pool of random weights, and all experts are identical. A read skips the copy if
// the buffer already holds an expert, so that it costs the CPU nothing, as with a real drive.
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

class RigStorage final : public ForwardingStorage {
 public:
  static constexpr std::string_view kFolder = "/rig";

  // The shards are assigned to the drives in `homes` round-robin.
  RigStorage(const std::string& config_json, std::vector<std::shared_ptr<SimulatedDrive>> homes);

  std::unique_ptr<File> Open(const std::filesystem::path& path) override;
  // Returns a file with the bytes of `file`, whose reads do not wait for the simulated drive.
  std::shared_ptr<const File> Unthrottled(const File& file) const;
  // Returns a number that is the same for two ranges of `file` only if their bytes are.
  uint64_t ContentOf(const File& file, ByteRange range) const;

 private:
  struct Entry {
    std::shared_ptr<const File> file;
    std::shared_ptr<SimulatedDrive> drive;
  };

  std::map<std::filesystem::path, Entry> files_;
};

}  // namespace sluice
