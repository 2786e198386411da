#include "tools/simulation/simulated_drives.h"

#include <algorithm>
#include <thread>

#include "os/paths.h"

namespace sluice {
namespace {

// Simulated drives are numbered above any real device.
constexpr uint64_t kFirstSimulatedDevice = uint64_t{1} << 62;

class PacedFile final : public ForwardingFile {
 public:
  PacedFile(std::shared_ptr<const File> file, std::shared_ptr<SimulatedDrive> drive)
      : ForwardingFile(std::move(file)), drive_(std::move(drive)) {}

  uint64_t device() const override { return drive_->device(); }

  void ReadPages(uint64_t offset, std::span<std::byte> out) const override {
    const auto complete_at = drive_->Book(out.size());
    ForwardingFile::ReadPages(offset, out);
    std::this_thread::sleep_until(complete_at);
  }

 private:
  std::shared_ptr<SimulatedDrive> drive_;
};

}  // namespace

std::chrono::steady_clock::time_point SimulatedDrive::Book(size_t bytes) {
  const std::chrono::duration<double> time(static_cast<double>(bytes) / bytes_per_second_);
  const MutexLock lock(mutex_);
  free_at_ = std::max(free_at_, std::chrono::steady_clock::now()) +
             std::chrono::ceil<std::chrono::nanoseconds>(time);
  return free_at_;
}

std::unique_ptr<File> OnDrive(std::shared_ptr<const File> file,
                              std::shared_ptr<SimulatedDrive> drive) {
  return std::make_unique<PacedFile>(std::move(file), std::move(drive));
}

void SimulatedDrives::Add(const std::filesystem::path& folder, double bytes_per_second) {
  const uint64_t device = kFirstSimulatedDevice + mounts_.size();
  mounts_.push_back({Resolved(folder), std::make_shared<SimulatedDrive>(device, bytes_per_second)});
  // In descending order, a folder comes after those within it, so MountOf finds the innermost.
  std::ranges::stable_sort(mounts_, std::greater(), &Mount::folder);
}

const SimulatedDrives::Mount* SimulatedDrives::MountOf(const std::filesystem::path& path) const {
  const auto mount =
      std::ranges::find_if(mounts_, [&](const Mount& m) { return LiesWithin(path, m.folder); });
  return mount == mounts_.end() ? nullptr : &*mount;
}

std::unique_ptr<File> SimulatedDrives::Open(const std::filesystem::path& path) {
  std::unique_ptr<File> file = ForwardingStorage::Open(path);
  const Mount* mount = file ? MountOf(Resolved(path.parent_path())) : nullptr;
  return mount != nullptr ? OnDrive(std::move(file), mount->drive) : std::move(file);
}

Space SimulatedDrives::SpaceAt(const std::filesystem::path& path) {
  Space space = ForwardingStorage::SpaceAt(path);
  if (const Mount* mount = MountOf(Resolved(path))) space.device = mount->drive->device();
  return space;
}

}  // namespace sluice
