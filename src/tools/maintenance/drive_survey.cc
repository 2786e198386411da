#include "tools/maintenance/drive_survey.h"

#include <algorithm>
#include <map>

#include "base/hash.h"
#include "base/rounding.h"
#include "os/output_file.h"
#include "tools/maintenance/share_folder.h"
#include "weights/drives/speed.h"

namespace sluice {
namespace {

constexpr double kAloneSeconds = 1.5;
constexpr double kTogetherSeconds = 2;
constexpr size_t kProbeFiles = 8;
constexpr uint64_t kMaxProbeFileBytes = 2 * ChunkMap::kLargestStripeBytes;

std::vector<SurveyedDrive> ListDrives(Storage& storage, const Sources& sources,
                                      std::span<const Placement::Folder> folders,
                                      const Warner& warn) {
  std::vector<SurveyedDrive> drives;
  for (const std::shared_ptr<Source>& source : sources) {
    const File& file = *source->file;
    if (std::ranges::count(drives, file.device(), &SurveyedDrive::device) != 0) continue;
    drives.push_back({.path = file.path().parent_path(), .device = file.device(), .home = true});
  }
  const size_t homes = drives.size();
  for (size_t i = 0; i < folders.size(); ++i) {
    const uint64_t device = storage.SpaceAt(folders[i].path).device;
    const auto same = std::ranges::find(drives, device, &SurveyedDrive::device);
    // If the originals are spread over several drives, one of those can also hold a share of the
    // files on the others.
    if (same != drives.end() && homes > 1 && !same->folder) {
      same->path = folders[i].path;
      same->folder = i;
      continue;
    }
    if (same != drives.end()) {
      warn(fmt::format("{} is on the same device as {}, so its share will add no speed.",
                       folders[i].path.string(), same->path.string()));
    }
    drives.push_back({.path = folders[i].path, .device = device, .folder = i});
  }
  return drives;
}

// Sets `room_bytes` for each drive that has a folder for a share.
void FindRoom(const ModelFiles& files, std::span<const Placement::Folder> folders,
              std::vector<SurveyedDrive>& drives) {
  // For each device, the bytes of this model's shares on it, and the number of their folders.
  std::map<uint64_t, std::pair<uint64_t, size_t>> taken;
  for (const SurveyedDrive& drive : drives) {
    if (!drive.folder) continue;
    for (const auto& path : FilesOfShare(files.state, drive.path)) {
      taken[drive.device].first += AllocatedBytes(path);
    }
    ++taken[drive.device].second;
  }
  for (SurveyedDrive& drive : drives) {
    if (!drive.folder) continue;
    const Space space = files.storage.SpaceAt(drive.path);
    const auto [ours, count] = taken[drive.device];
    // Some space is left for the file system's own records, and for other programs.
    const uint64_t reserve = std::min<uint64_t>(space.capacity_bytes / 100, 2'000'000'000);
    const uint64_t room = std::max(space.free_bytes + ours, reserve) - reserve;
    drive.room_bytes =
        std::min(room / count, folders[*drive.folder].limit_bytes.value_or(UINT64_MAX));
  }
}

// Writes files with which to time the drive. Each is unlinked as soon as it is open.
DriveSample WriteProbes(const ModelFiles& files, const SurveyedDrive& drive, uint64_t model_bytes) {
  const uint64_t room =
      std::min({drive.room_bytes, model_bytes, files.storage.SpaceAt(drive.path).free_bytes / 2});
  std::vector<uint64_t> words(
      RoundDown(std::min(room / kProbeFiles, kMaxProbeFileBytes), kPageBytes) / sizeof(uint64_t));
  DriveSample probes;
  for (uint64_t draw = 0; !words.empty() && probes.size() < kProbeFiles;) {
    // The bytes are random, since some drives and file systems compress.
    for (uint64_t& word : words) word = Scramble(draw++);
    const auto path =
        files.state.ShareFolder(drive.path) / fmt::format("{}{}", probes.size(), kProbeSuffix);
    const std::unique_ptr<StagedFile> file = files.storage.Stage(path);
    file->Write(0, std::as_bytes(std::span(words)));
    file->Commit();
    probes.push_back(files.storage.Open(path));
    files.storage.Remove(path);
    if (!probes.back()) Fail(ErrorKind::kIo, "{} vanished once written.", path.string());
  }
  return probes;
}

// Returns the files with which to time the drive: its originals, or else probes, or else its
// shares. The result is empty if it has none of those and no room for probes.
DriveSample SampleOf(const ModelFiles& files, const Sources& sources, const SurveyedDrive& drive) {
  DriveSample sample;
  uint64_t model_bytes = 0;
  for (const std::shared_ptr<Source>& source : sources) {
    model_bytes += source->file->size();
    if (source->file->device() == drive.device) sample.push_back(source->file);
  }
  if (sample.empty()) sample = WriteProbes(files, drive, model_bytes);
  if (sample.empty()) {
    for (const auto& path : FilesOfShare(files.state, drive.path))
      sample.push_back(files.storage.Open(path));
  }
  std::erase_if(sample, [](const auto& file) { return !file || file->size() < kPageBytes; });
  return sample;
}

}  // namespace

std::optional<std::vector<SurveyedDrive>> SurveyDrives(const ModelFiles& files,
                                                       const Sources& sources,
                                                       std::span<const Placement::Folder> folders,
                                                       const MaintenanceOptions& options) {
  std::vector<SurveyedDrive> drives =
      ListDrives(files.storage, sources, folders, options.engine.warn);
  FindRoom(files, folders, drives);

  std::vector<uint64_t> devices;
  std::vector<DriveSample> samples;
  std::vector<double> alone;
  for (size_t i = 0; i < drives.size(); ++i) {
    const double done = static_cast<double>(i) / static_cast<double>(drives.size() + 1);
    if (!options.progress("Measuring the drives", done)) return std::nullopt;
    if (std::ranges::count(devices, drives[i].device) != 0) continue;
    DriveSample sample = SampleOf(files, sources, drives[i]);
    if (sample.empty()) continue;
    devices.push_back(drives[i].device);
    alone.push_back(MeasureDrives({&samples.emplace_back(std::move(sample)), 1}, kAloneSeconds)[0]);
  }
  const std::vector<double> together =
      samples.size() == 1 ? alone : MeasureDrives(samples, kTogetherSeconds);

  for (SurveyedDrive& drive : drives) {
    const size_t at = std::ranges::find(devices, drive.device) - devices.begin();
    if (at == devices.size()) continue;
    const auto parts =
        static_cast<double>(std::ranges::count(drives, drive.device, &SurveyedDrive::device));
    drive.alone_bytes_per_second = alone[at] / parts;
    drive.together_bytes_per_second = together[at] / parts;
  }
  return drives;
}

}  // namespace sluice
