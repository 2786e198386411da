// Slows the reads of real files down to the rate of an imagined drive, so that tests and benchmarks
// can try any set of drives on one machine.
#pragma once

#include <chrono>
#include <memory>
#include <vector>

#include "base/mutex.h"
#include "os/forwarding.h"

namespace sluice {

// A drive that completes one read after another, each in its size divided by the rate. Idle time
// earns no credit. Any thread may call it.
class SimulatedDrive {
 public:
  SimulatedDrive(uint64_t device, double bytes_per_second)
      : device_(device), bytes_per_second_(bytes_per_second) {}

  uint64_t device() const { return device_; }
  // Queues a read of `bytes` now, and returns when it will be complete.
  std::chrono::steady_clock::time_point Book(size_t bytes);

 private:
  uint64_t device_;
  double bytes_per_second_;
  Mutex mutex_;
  std::chrono::steady_clock::time_point free_at_ SLUICE_GUARDED_BY(mutex_);
};

// Returns `file` as if it lay on `drive`. The drive that it really lies on must be faster.
std::unique_ptr<File> OnDrive(std::shared_ptr<const File> file,
                              std::shared_ptr<SimulatedDrive> drive);

// A storage in which some folders are simulated drives.
class SimulatedDrives final : public ForwardingStorage {
 public:
  using ForwardingStorage::ForwardingStorage;

  // Makes `folder` a drive. Call it before any other method. If folders are nested, the innermost
  // counts.
  void Add(const std::filesystem::path& folder, double bytes_per_second);

  std::unique_ptr<File> Open(const std::filesystem::path& path) override;
  Space SpaceAt(const std::filesystem::path& path) override;

 private:
  struct Mount {
    std::filesystem::path folder;
    std::shared_ptr<SimulatedDrive> drive;
  };

  const Mount* MountOf(const std::filesystem::path& path) const;

  std::vector<Mount> mounts_;
};

}  // namespace sluice
