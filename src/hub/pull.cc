#include "hub/pull.h"

#include <algorithm>
#include <deque>
#include <future>
#include <set>

#include "base/error.h"
#include "base/units.h"
#include "checkpoint/checkpoint.h"
#include "hub/cache.h"
#include "hub/download.h"
#include "hub/manifest.h"
#include "hub/spine_ranges.h"
#include "hub/spread.h"
#include "io/paths.h"

namespace sluice::hub {
namespace {

using Path = std::filesystem::path;

// The model, or its drafter.
struct Part {
  std::vector<Path> folders;
  Manifest manifest;
  std::vector<bool>
      known;  // For each folder: it had the manifest, so its whole files were checked.
  bool on_demand = false;
};

void CheckPullOptions(const PullOptions& options) {
  for (const std::string& name : {options.repository, options.drafter.value_or("a")}) {
    if (!IsRepositoryName(name))
      Fail(ErrorKind::kUsage, "'{}' is not a repository's name. Write it like moonshotai/Kimi-K3.",
           name);
  }
  if (options.on_demand && options.folders.size() > 1)
    Fail(ErrorKind::kUsage,
         "--on-demand takes one folder. The pull that completes it may name more.");
  std::set<Path> seen;
  for (const Path& folder : options.folders) {
    CheckFolderOrParent(Resolved(folder));
    if (!seen.insert(Resolved(folder)).second)
      Fail(ErrorKind::kUsage, "{} is named twice.", folder.string());
  }
}

class Puller {
 public:
  explicit Puller(const PullOptions& options) : options_(options), hub_(options.retries) {}

  std::optional<PullReport> Run() {
    Watch("Listing", [&] {
      AddPart(options_.repository, options_.revision, options_.folders, options_.on_demand);
      if (options_.drafter)
        AddPart(*options_.drafter, std::nullopt, {options_.folders.front() / "dspark"}, false);
    });
    Watch("Checking the files that are there", [&] { Plan(); });
    Watch("Fetching the small files",
          [&] { Fetch([](const RemoteFile& file) { return !file.is_shard(); }); });
    WarnIfUnsupported();
    if (options_.on_demand) Watch("Fetching the headers", [&] { WantSpines(); });
    Watch("Fetching", [&] { Fetch([](const RemoteFile&) { return true; }); });
    return hub_.stopped() ? std::nullopt : std::optional(Conclude());
  }

 private:
  // Runs `work` on another thread.
  void Watch(std::string_view label, const std::function<void()>& work) {
    if (hub_.stopped()) return;
    meter_.done_bytes = meter_.total_bytes = 0;
    const Stopwatch watch;
    std::future<void> result = std::async(std::launch::async, work);
    do {
      const uint64_t done = meter_.done_bytes, total = std::max<uint64_t>(meter_.total_bytes, 1);
      const std::string trouble = hub_.Trouble();
      const std::string detail =
          !trouble.empty() ? ", " + trouble
          : done == 0      ? ""
                           : fmt::format(", {} of {} at {}", FormatSize(done), FormatSize(total),
                                         FormatRate(static_cast<double>(done) / watch.seconds()));
      if (!options_.progress(label, static_cast<double>(done) / static_cast<double>(total), detail))
        hub_.Stop();
    } while (result.wait_for(std::chrono::milliseconds(50)) != std::future_status::ready);
    result.get();
  }

  void AddPart(const std::string& name, const std::optional<std::string>& revision,
               std::vector<Path> folders, bool on_demand) {
    Part part = {.folders = std::move(folders), .on_demand = on_demand};
    std::optional<Manifest> begun;
    if (revision) part.manifest.repository = ListRepository(hub_, name, *revision);
    if (hub_.stopped()) return;
    for (const Path& folder : part.folders) {
      const std::optional<Manifest> own = LoadManifest(folder);
      part.known.push_back(own.has_value());
      if (!own) continue;
      const std::string& commit =
          begun ? begun->repository.commit : part.manifest.repository.commit;
      if (own->repository.name != name || (!commit.empty() && own->repository.commit != commit)) {
        Fail(ErrorKind::kUsage, "{} holds {} at commit {}. Name another folder.", folder.string(),
             own->repository.name, own->repository.commit);
      }
      if (own->folders > part.folders.size())
        Fail(ErrorKind::kUsage, "{} is one of {} folders of that model. Name them all.",
             folder.string(), own->folders);
      if (!begun) begun = own;
    }
    if (begun) part.manifest = *begun;
    if (!begun && !revision) part.manifest.repository = ListRepository(hub_, name, "main");
    part.manifest.folders = part.folders.size();
    parts_.push_back(std::move(part));
  }

  // A file that is there is never replaced.
  bool IsThere(const Part& part, const RemoteFile& remote) {
    for (size_t i = 0; i < part.folders.size(); ++i) {
      const Path path = part.folders[i] / remote.name;
      const std::unique_ptr<File> file = SystemStorage().Open(path);
      if (file == nullptr) continue;
      // People edit the small ones.
      const bool trusted = part.known[i] && (file->size() == remote.bytes || !remote.is_shard());
      if (!trusted && !HasHash(path, remote, hub_, &meter_.done_bytes) && !hub_.stopped()) {
        Fail(ErrorKind::kIo,
             "{} is there already, and is not the file of {} at commit {}. Remove it, or name "
             "another folder.",
             path.string(), part.manifest.repository.name, part.manifest.repository.commit);
      }
      PartialFile(part.folders[i], remote).Remove();
      return true;
    }
    return false;
  }

  Parcel ParcelOf(const Part& part, const RemoteFile& remote) const {
    const bool movable = remote.is_shard() && &part == &parts_.front();
    Parcel parcel = {.bytes = remote.bytes,
                     .folder = movable ? std::nullopt : std::optional<size_t>(0),
                     .movable = movable};
    for (size_t i = 0; i < (movable ? part.folders.size() : 1); ++i) {
      const uint64_t held = PartialFile(part.folders[i], remote).held_bytes();
      if (held > parcel.held_bytes) std::tie(parcel.held_bytes, parcel.folder) = std::pair(held, i);
    }
    // Its header says how much is needed.
    if (part.on_demand && remote.is_shard()) parcel.bytes = parcel.held_bytes;
    return parcel;
  }

  std::vector<Space> Spaces() const {
    std::vector<Space> spaces(options_.folders.size());
    std::ranges::transform(options_.folders, spaces.begin(),
                           [](const Path& folder) { return SystemStorage().SpaceAt(folder); });
    return spaces;
  }

  [[noreturn]] void RefuseForRoom(uint64_t bytes) const {
    Fail(ErrorKind::kIo, "{} needs {} more, and there is room for {}. {}", options_.repository,
         FormatSize(bytes), FormatSize(UsableRoom(Spaces())),
         options_.on_demand
             ? "Make room, or name a folder on another drive."
             : "Make room, name further folders on other drives, or pass --on-demand.");
  }

  void Plan() {
    std::vector<std::pair<const Part*, const RemoteFile*>> lacking;
    for (const Part& part : parts_) {
      for (const Path& folder : part.folders) locks_.push_back(LockFolder(folder));
      for (const RemoteFile& remote : part.manifest.repository.files)
        meter_.total_bytes += remote.bytes;
    }
    std::vector<Parcel> parcels;
    uint64_t bytes = 0;
    for (const Part& part : parts_) {
      for (const RemoteFile& remote : part.manifest.repository.files) {
        if (IsThere(part, remote)) continue;
        lacking.emplace_back(&part, &remote);
        parcels.push_back(ParcelOf(part, remote));
        bytes += parcels.back().bytes - parcels.back().held_bytes;
      }
    }
    if (hub_.stopped()) return;
    const std::optional<std::vector<size_t>> folders = Spread(parcels, Spaces());
    if (!folders) RefuseForRoom(bytes);
    for (const Part& part : parts_) Save(part);
    for (size_t i = 0; i < lacking.size(); ++i) {
      const auto [part, remote] = lacking[i];
      const size_t folder = (*folders)[i], begun = parcels[i].folder.value_or(folder);
      if (begun != folder) PartialFile(part->folders[begun], *remote).Remove();
      Download& download = downloads_.emplace_back(
          part->folders[folder], *remote, hub_.Url(part->manifest.repository.PathOf(*remote)));
      download.wanted = {{0, remote->bytes}};
      if (part->on_demand && remote->is_shard()) sparse_.push_back(&download);
    }
  }

  static void Save(const Part& part) {
    for (const Path& folder : part.folders) SaveManifest(folder, part.manifest);
  }

  void Fetch(const std::function<bool(const RemoteFile&)>& chosen) {
    std::vector<Download*> some;
    for (Download& download : downloads_) {
      if (chosen(download.file.remote())) some.push_back(&download);
    }
    FetchAll(hub_, some, options_.connections, meter_);
  }

  // Before the large files, while stopping still saves something.
  void WarnIfUnsupported() const {
    try {
      std::string text;
      if (!hub_.stopped()) ReadModelConfig(SystemStorage(), options_.folders.front(), text);
    } catch (const Error& error) {
      options_.warn(fmt::format("Sluice will not run this model: {}", error.what()));
    }
  }

  void WantSpines() {
    const auto want = [&](const std::function<std::vector<ByteRange>(const File&)>& ranges) {
      for (Download* each : sparse_) {
        if (each->finished || hub_.stopped()) continue;
        try {
          each->wanted = ranges(*SystemStorage().Open(each->file.data_path()));
        } catch (const Error&) {
          each->file.Remove();  // Or it would stay wrong.
          throw;
        }
      }
    };
    for (Download* each : sparse_)
      each->wanted = {{0, std::min<uint64_t>(kPageBytes, each->file.remote().bytes)}};
    FetchAll(hub_, sparse_, options_.connections, meter_);
    want([](const File& shard) { return std::vector{HeaderPages(shard)}; });
    FetchAll(hub_, sparse_, options_.connections, meter_);
    want(SpineRanges);

    uint64_t bytes = 0;
    for (const Download& each : downloads_) {
      for (const ByteRange& range : each.finished ? std::vector<ByteRange>() : each.wanted) {
        for (const ByteRange& gap : each.file.Missing(range)) bytes += gap.bytes;
      }
    }
    if (!hub_.stopped() && bytes > UsableRoom(Spaces())) RefuseForRoom(bytes);
  }

  PullReport Conclude() {
    Manifest& manifest = parts_.front().manifest;
    PullReport report = {.commit = manifest.repository.commit,
                         .fetched_bytes = meter_.fetched_bytes};
    for (const Part& part : parts_) {
      report.files += part.manifest.repository.files.size();
      for (const RemoteFile& file : part.manifest.repository.files) report.bytes += file.bytes;
    }
    for (const Download* each : sparse_)
      report.missing_bytes +=
          each->finished ? 0 : each->file.remote().bytes - each->file.held_bytes();
    if (report.missing_bytes == 0) {
      manifest.keep_bytes.reset();
    } else {
      report.keep_bytes = std::min(
          options_.keep_bytes.value_or(manifest.keep_bytes.value_or(UsableRoom(Spaces()) / 2)),
          report.bytes);
      manifest.keep_bytes = report.keep_bytes;
    }
    Save(parts_.front());
    return report;
  }

  const PullOptions& options_;
  Hub hub_;
  Meter meter_;
  std::vector<Part> parts_;
  std::vector<std::unique_ptr<FileLock>> locks_;
  std::deque<Download> downloads_;
  std::vector<Download*> sparse_;  // Of those, the shards that are wanted without their experts.
};

}  // namespace

std::optional<PullReport> Pull(const PullOptions& options) {
  CheckPullOptions(options);
  return Puller(options).Run();
}

}  // namespace sluice::hub
