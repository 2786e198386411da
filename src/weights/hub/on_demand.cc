#include "weights/hub/on_demand.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <mutex>
#include <set>
#include <shared_mutex>
#include <utility>

#include "base/error.h"
#include "base/hash.h"
#include "base/rounding.h"
#include "base/units.h"
#include "os/pages.h"
#include "os/paths.h"
#include "weights/hub/manifest.h"
#include "weights/hub/partial_file.h"
#include "weights/hub/spread.h"

namespace sluice::hub {

// The partial shards of one folder. Thread-safe.
class SparseFolder {
 public:
  SparseFolder(const std::filesystem::path& folder, Manifest manifest, OnDemandStorage::Warner warn)
      : warn_(std::move(warn)),
        lock_(LockFolder(folder)),
        manifest_(std::move(manifest)),
        keep_bytes_(manifest_.keep_bytes.value_or(0) / std::max<size_t>(manifest_.folders, 1)) {
    for (const RemoteFile& remote : manifest_.repository.files) {
      PartialFile file(folder, remote);
      if (file.pieces().empty()) continue;
      for (const auto& [offset, piece] : file.pieces()) {
        clock_ = std::max(clock_, piece.last_use);
        kept_bytes_ += piece.last_use != 0 ? piece.bytes : 0;
      }
      files_.emplace(remote.name, std::move(file));
    }
  }

  ~SparseFolder() {
    try {
      for (auto& [name, file] : files_) file.SaveUses();
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): they only order what is dropped.
    }
  }

  PartialFile* Find(const std::string& name) {
    const auto found = files_.find(name);
    return found == files_.end() ? nullptr : &found->second;
  }

  bool Holds(const PartialFile& file, ByteRange range) {
    const MutexLock lock(mutex_);
    return file.Missing(range).empty();
  }

  // Works like File::ReadPages, and fetches what is missing or damaged. `data` is the sparse file
  // NAME.partial.
  void Read(PartialFile& file, const File& data, uint64_t offset, std::span<std::byte> out) {
    const ByteRange range = {offset, std::min<uint64_t>(out.size(), data.size() - offset)};
    const auto bytes_of = [&](ByteRange part) {
      return out.subspan(part.offset - offset, part.bytes);
    };
    std::vector<ByteRange> gaps, damaged;
    {
      const std::shared_lock no_dropping(dropping_);
      std::vector<PartialFile::Extent> held;
      {
        const MutexLock lock(mutex_);
        gaps = file.Missing(range);
        held = file.Held(range);
        file.Touch(range, ++clock_);
      }
      data.ReadPages(offset, out);
      for (const PartialFile::Extent& extent : held) {
        for (const ByteRange& run : file.FindDamage(extent, bytes_of(extent.range)))
          damaged.push_back(run);
        if (!extent.has_checksums) SaveFirstChecksums(file);
      }
    }
    for (const ByteRange& run : damaged) Repair(file, run, bytes_of(run));
    for (const ByteRange& gap : gaps) {
      Fetch(file.remote(), gap, bytes_of(gap));
      Keep(file, gap, bytes_of(gap));
    }
  }

 private:
  void SaveFirstChecksums(const PartialFile& file) {
    try {
      file.SaveChecksums();
    } catch (const Error& error) {
      if (!warned_of_checksums_.exchange(true))
        warn_(fmt::format("{} What an earlier Sluice fetched stays unchecked.", error.what()));
    }
  }

  // Fetches the damaged `range` into `out`, and writes it over the damage.
  void Repair(PartialFile& file, ByteRange range, std::span<std::byte> out) {
    const std::string damage =
        fmt::format("{} is damaged at offset {}", file.data_path().string(), range.offset);
    try {
      Fetch(file.remote(), range, out);
    } catch (const Error& error) {
      Fail(ErrorKind::kIo, "{}, and needs those bytes again: {}", damage, error.what());
    }
    const MutexLock writing(writing_);
    std::string outcome = "Check the drive.";
    try {
      // Pages that were dropped meanwhile would take room that the map does not know of.
      if (Holds(file, range)) {
        file.Create();
        file.Write(range.offset, out);
        file.Sync();
      }
    } catch (const Error& error) {
      outcome = fmt::format("They are not kept: {}", error.what());
    }
    if (warned_of_damage_.insert(&file).second)
      warn_(fmt::format("{}, so those bytes were fetched again. {}", damage, outcome));
  }

  void Fetch(const RemoteFile& remote, ByteRange range, std::span<std::byte> out) {
    const auto copy = [&](uint64_t at, std::span<const std::byte> bytes) {
      std::memcpy(out.data() + (at - range.offset), bytes.data(), bytes.size());
    };
    if (hub_.GetRange(hub_.Url(manifest_.repository.PathOf(remote)), remote.name, remote.bytes,
                      range, copy) != Hub::Ending::kDone)
      Fail(ErrorKind::kIo, "the server of {} ignores ranges, so it cannot be fetched on demand.",
           remote.name);
  }

  // Stores fetched bytes in the partial file, within the limit on what is kept.
  void Keep(PartialFile& file, ByteRange range, std::span<const std::byte> bytes) {
    if (range.bytes > keep_bytes_) return;
    const MutexLock writing(writing_);
    try {
      if (kept_bytes_ + range.bytes > keep_bytes_) MakeRoom(range.bytes);
      if (UsableRoom(std::array{SystemStorage().SpaceAt(file.data_path())}) < range.bytes)
        Fail(ErrorKind::kIo, "the drive of {} is nearly full.", file.path().string());
      file.Create();
      file.Write(range.offset, bytes);
      file.Sync();
      const MutexLock lock(mutex_);
      for (const ByteRange& gap : file.Missing(range)) kept_bytes_ += gap.bytes;
      file.Record(range, ++clock_);
    } catch (const Error& error) {
      // A failure to keep the bytes must not fail the read, so only the limit is lowered.
      keep_bytes_ = std::min<uint64_t>(keep_bytes_, kept_bytes_);
      if (!std::exchange(warned_of_room_, true))
        warn_(fmt::format("{} No more than {} of experts are kept.", error.what(),
                          FormatSize(keep_bytes_)));
    }
  }

  // Drops old pieces to make room for `bytes`. It frees a hundredth of the limit more than it must,
  // since finding the oldest takes a look at all pieces.
  void MakeRoom(uint64_t bytes) SLUICE_REQUIRES(writing_) {
    const std::unique_lock no_reading(dropping_);
    const MutexLock lock(mutex_);
    std::vector<PartialFile*> files;
    files.reserve(files_.size());
    for (auto& [name, file] : files_) files.push_back(&file);
    const uint64_t target = keep_bytes_ - keep_bytes_ / 100;
    kept_bytes_ = DropOldest(files, target - std::min(bytes, target));
  }

  // The hub calls this under its own lock, which therefore guards `since_trouble_`.
  void WarnOfTrouble(const std::string& trouble) {
    if (since_trouble_ && since_trouble_->seconds() < 60) return;
    since_trouble_.emplace();
    warn_(fmt::format("an expert cannot be fetched: {}.", trouble));
  }

  static constexpr size_t kRetries = 6;

  OnDemandStorage::Warner warn_;
  std::optional<Stopwatch> since_trouble_;
  std::unique_ptr<FileLock> lock_;
  Manifest manifest_;
  Hub hub_{kRetries, std::bind_front(&SparseFolder::WarnOfTrouble, this)};
  std::map<std::string, PartialFile> files_;
  // These three locks are taken in this order. `mutex_` also guards the files' pieces.
  Mutex writing_;
  std::shared_mutex dropping_;
  Mutex mutex_;
  std::atomic<uint64_t> keep_bytes_;
  uint64_t kept_bytes_ SLUICE_GUARDED_BY(writing_) = 0;
  bool warned_of_room_ SLUICE_GUARDED_BY(writing_) = false;
  std::set<const PartialFile*> warned_of_damage_ SLUICE_GUARDED_BY(writing_);
  std::atomic<bool> warned_of_checksums_ = false;
  // Counts reads, to give each piece its `last_use`.
  uint64_t clock_ SLUICE_GUARDED_BY(mutex_) = 0;
};

namespace {

class OnDemandFile final : public ForwardingFile {
 public:
  OnDemandFile(std::shared_ptr<SparseFolder> folder, PartialFile& file,
               const std::shared_ptr<const File>& data)
      : ForwardingFile(data), folder_(std::move(folder)), file_(file), data_(*data) {}

  const std::filesystem::path& path() const override { return file_.path(); }
  uint64_t stamp() const override { return TextChecksum(file_.remote().hash); }
  bool remote() const override { return true; }
  bool Holds(ByteRange range) const override { return folder_->Holds(file_, range); }
  std::optional<ByteRange> FindHole() const override { return std::nullopt; }

  void Read(uint64_t offset, std::span<std::byte> out) const override {
    SLUICE_CHECK(offset + out.size() <= size());
    if (out.empty()) return;
    const uint64_t first = RoundDown(offset, kPageBytes);
    const Pages pages(RoundUp(offset + out.size(), kPageBytes) - first);
    ReadPages(first, {pages.data(), pages.size()});
    std::memcpy(out.data(), pages.data() + (offset - first), out.size());
  }

  void ReadPages(uint64_t offset, std::span<std::byte> out) const override {
    folder_->Read(file_, data_, offset, out);
  }

 private:
  std::shared_ptr<SparseFolder> folder_;
  PartialFile& file_;
  const File& data_;
};

}  // namespace

std::unique_ptr<File> OnDemandStorage::Open(const std::filesystem::path& path) {
  std::unique_ptr<File> whole = ForwardingStorage::Open(path);
  if (whole != nullptr || path.extension() != ".safetensors") return whole;
  const std::shared_ptr<const File> data =
      ForwardingStorage::Open(std::filesystem::path(path) += kStagedSuffix);
  if (data == nullptr) return nullptr;

  const MutexLock lock(mutex_);
  const std::filesystem::path where = Resolved(path.parent_path());
  std::shared_ptr<SparseFolder> folder = folders_[where].lock();
  if (folder == nullptr) {
    std::optional<Manifest> manifest = LoadManifest(where);
    if (!manifest || !manifest->keep_bytes) return nullptr;
    folders_[where] = folder = std::make_shared<SparseFolder>(where, std::move(*manifest), warn_);
  }
  PartialFile* file = folder->Find(path.filename().string());
  return file == nullptr ? nullptr : std::make_unique<OnDemandFile>(folder, *file, data);
}

}  // namespace sluice::hub
