#include "hub/on_demand.h"

#include <algorithm>
#include <cstring>
#include <mutex>
#include <shared_mutex>

#include "base/error.h"
#include "base/hash.h"
#include "base/rounding.h"
#include "hub/manifest.h"
#include "hub/partial_file.h"
#include "io/pages.h"
#include "io/paths.h"

namespace sluice::hub {

// The partial shards of one folder. Thread-safe.
class SparseFolder {
 public:
  SparseFolder(const std::filesystem::path& folder, Manifest manifest)
      : lock_(LockFolder(folder)),
        manifest_(std::move(manifest)),
        keep_bytes_(manifest_.keep_bytes.value_or(0)) {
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

  PartialFile* Find(const std::string& name) {
    const auto found = files_.find(name);
    return found == files_.end() ? nullptr : &found->second;
  }

  // As File::ReadPages. `data` is the file's sparse data.
  void Read(PartialFile& file, const File& data, uint64_t offset, std::span<std::byte> out) {
    const ByteRange range = {offset, std::min<uint64_t>(out.size(), data.size() - offset)};
    std::vector<ByteRange> gaps;
    {
      const std::shared_lock no_dropping(dropping_);
      {
        const MutexLock lock(mutex_);
        gaps = file.Missing(range);
        file.Touch(range, ++clock_);
      }
      data.ReadPages(offset, out);
    }
    for (const ByteRange& gap : gaps) {
      const std::span<std::byte> bytes = out.subspan(gap.offset - offset, gap.bytes);
      Fetch(file.remote(), gap, bytes);
      Keep(file, gap, bytes);
    }
  }

 private:
  void Fetch(const RemoteFile& remote, ByteRange range, std::span<std::byte> out) {
    const auto copy = [&](uint64_t at, std::span<const std::byte> bytes) {
      std::memcpy(out.data() + (at - range.offset), bytes.data(), bytes.size());
    };
    if (hub_.GetRange(hub_.Url(manifest_.repository.PathOf(remote)), remote.name, remote.bytes,
                      range, copy) != Hub::Ending::kDone)
      Fail(ErrorKind::kIo, "the server of {} ignores ranges, so it cannot be fetched on demand.",
           remote.name);
  }

  void Keep(PartialFile& file, ByteRange range, std::span<const std::byte> bytes) {
    if (range.bytes > keep_bytes_) return;
    const MutexLock writing(writing_);
    try {
      if (kept_bytes_ + range.bytes > keep_bytes_) MakeRoom(range.bytes);
      file.Create();
      file.Write(range.offset, bytes);
      file.Sync();
      const MutexLock lock(mutex_);
      for (const ByteRange& gap : file.Missing(range)) kept_bytes_ += gap.bytes;
      file.Record(range, ++clock_);
    } catch (const Error&) {
      // A full drive must not end the answer. It keeps no more than it has.
      keep_bytes_ = std::min<uint64_t>(keep_bytes_, kept_bytes_);
    }
  }

  // A hundredth more than it must, since finding the oldest takes a look at all.
  void MakeRoom(uint64_t bytes) SLUICE_REQUIRES(writing_) {
    const std::unique_lock no_reading(dropping_);
    const MutexLock lock(mutex_);
    std::vector<std::tuple<uint64_t, PartialFile*, uint64_t, uint64_t>> pieces;
    for (auto& [name, file] : files_) {
      for (const auto& [offset, piece] : file.pieces()) {
        if (piece.last_use != 0) pieces.emplace_back(piece.last_use, &file, offset, piece.bytes);
      }
    }
    std::ranges::sort(pieces);
    std::map<PartialFile*, std::vector<uint64_t>> dropped;
    for (const auto& [last_use, file, offset, size] : pieces) {
      if (kept_bytes_ + bytes <= keep_bytes_ - keep_bytes_ / 100) break;
      dropped[file].push_back(offset);
      kept_bytes_ -= size;
    }
    for (const auto& [file, offsets] : dropped) file->Drop(offsets);
  }

  static constexpr size_t kRetries = 6;

  std::unique_ptr<FileLock> lock_;
  Manifest manifest_;
  Hub hub_{kRetries};
  std::map<std::string, PartialFile> files_;
  // Taken in this order. The last guards the files' pieces too.
  Mutex writing_;
  std::shared_mutex dropping_;
  Mutex mutex_;
  std::atomic<uint64_t> keep_bytes_;
  uint64_t kept_bytes_ SLUICE_GUARDED_BY(writing_) = 0;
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
    folders_[where] = folder = std::make_shared<SparseFolder>(where, std::move(*manifest));
  }
  PartialFile* file = folder->Find(path.filename().string());
  return file == nullptr ? nullptr : std::make_unique<OnDemandFile>(folder, *file, data);
}

}  // namespace sluice::hub
