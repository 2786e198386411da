#pragma once

#include <chrono>
#include <memory>
#include <vector>

#include "base/mutex.h"
#include "os/forwarding.h"

namespace sluice {

// Completes each read after its size over the rate, one read after another, with no credit for
// idle time. Thread-safe.
class SimulatedDrive {
 public:
  SimulatedDrive(uint64_t device, double bytes_per_second)
      : device_(device), bytes_per_second_(bytes_per_second) {}

  uint64_t device() const { return device_; }
  // When a read that is asked for now will be complete.
  std::chrono::steady_clock::time_point Book(size_t bytes);

 private:
  uint64_t device_;
  double bytes_per_second_;
  Mutex mutex_;
  std::chrono::steady_clock::time_point free_at_ SLUICE_GUARDED_BY(mutex_);
};

// `file`, as if it lay on `drive`. The drive that it really lies on must be faster.
std::unique_ptr<File> OnDrive(std::shared_ptr<const File> file,
                              std::shared_ptr<SimulatedDrive> drive);

// A storage in which some folders are simulated drives.
class SimulatedDrives final : public ForwardingStorage {
 public:
  using ForwardingStorage::ForwardingStorage;

  // Before any other call. Of nested folders the innermost counts.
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
