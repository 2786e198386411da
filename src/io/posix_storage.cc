#include <fcntl.h>
#include <linux/fiemap.h>
#include <linux/fs.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <new>

#include "base/error.h"
#include "base/hash.h"
#include "io/pages.h"
#include "io/posix_writing.h"
#include "io/storage.h"

namespace sluice {
namespace {

int OpenForReading(const std::filesystem::path& path, int flags) {
  // O_NONBLOCK: a FIFO in a file's place must not hang the open. Regular files ignore it.
  flags |= O_RDONLY | O_CLOEXEC | O_NONBLOCK;
  const int fd = open(path.c_str(), flags);
  rlimit limit{};
  if (fd >= 0 || errno != EMFILE || getrlimit(RLIMIT_NOFILE, &limit) != 0) return fd;
  // K3's shards and their shares on a few drives pass the usual soft limit of 1,024.
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
  return open(path.c_str(), flags);
}

uint64_t StampOf(const struct stat& status) {
  return Scramble(Scramble(Scramble(status.st_size) ^ status.st_mtim.tv_sec) ^
                  status.st_mtim.tv_nsec);
}

class Descriptor {
 public:
  Descriptor(const std::filesystem::path& path, int flags) : fd_(OpenForReading(path, flags)) {}
  Descriptor(Descriptor&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  ~Descriptor() {
    if (fd_ >= 0) close(fd_);
  }

  int get() const { return fd_; }

 private:
  int fd_;
};

// Some file systems accept O_DIRECT at open and refuse it at the first read.
bool ReadsDirectly(const Descriptor& descriptor) {
  const Pages page(kPageBytes);
  return descriptor.get() >= 0 && pread(descriptor.get(), page.data(), kPageBytes, 0) >= 0;
}

// Space that was reserved but never written. SEEK_HOLE misses it once it is in the page cache.
std::optional<ByteRange> FindReservedRange(const Descriptor& file, uint64_t size, uint32_t flags) {
  constexpr uint32_t kBatch = 256;
  alignas(fiemap) std::byte buffer[sizeof(fiemap) + kBatch * sizeof(fiemap_extent)] = {};
  for (uint64_t at = 0; at < size;) {
    auto* map = new (buffer) fiemap{
        .fm_start = at, .fm_length = size - at, .fm_flags = flags, .fm_extent_count = kBatch};
    if (ioctl(file.get(), FS_IOC_FIEMAP, map) != 0 || map->fm_mapped_extents == 0) break;
    for (const fiemap_extent& extent : std::span(&map->fm_extents[0], map->fm_mapped_extents)) {
      at = std::min<uint64_t>(extent.fe_logical + extent.fe_length, size);
      if ((extent.fe_flags & FIEMAP_EXTENT_UNWRITTEN) == 0) continue;
      return ByteRange{extent.fe_logical, at - extent.fe_logical};
    }
  }
  return std::nullopt;
}

class PosixFile final : public File {
 public:
  PosixFile(std::filesystem::path path, Descriptor cached, const struct stat& status)
      : path_(std::move(path)),
        cached_(std::move(cached)),
        uncached_(path_, O_DIRECT),
        direct_(ReadsDirectly(uncached_)),
        size_(static_cast<uint64_t>(status.st_size)),
        device_(status.st_dev),
        stamp_(StampOf(status)) {}

  const std::filesystem::path& path() const override { return path_; }
  uint64_t size() const override { return size_; }
  uint64_t device() const override { return device_; }
  uint64_t stamp() const override { return stamp_; }
  bool direct() const override { return direct_; }

  std::optional<ByteRange> FindHole() const override {
    const off_t hole = lseek(cached_.get(), 0, SEEK_HOLE);
    if (hole < 0 || static_cast<uint64_t>(hole) >= size_) {
      // Data that is only waiting to be written out looks reserved too.
      if (!FindReservedRange(cached_, size_, 0)) return std::nullopt;
      return FindReservedRange(cached_, size_, FIEMAP_FLAG_SYNC);
    }
    const off_t data = lseek(cached_.get(), hole, SEEK_DATA);
    const auto offset = static_cast<uint64_t>(hole);
    return ByteRange{offset, (data < 0 ? size_ : static_cast<uint64_t>(data)) - offset};
  }

  void Read(uint64_t offset, std::span<std::byte> out) const override {
    ReadAtLeast(cached_, offset, out, out.size());
  }

  void ReadPages(uint64_t offset, std::span<std::byte> out) const override {
    SLUICE_CHECK(offset % kPageBytes == 0 && out.size() % kPageBytes == 0 && offset <= size_);
    const size_t wanted = std::min<uint64_t>(out.size(), size_ - offset);
    // A direct read would fault fresh pages in under a lock that stalls every other thread's mmap.
    for (size_t at = 0; at < wanted; at += kPageBytes) out[at] = std::byte{0};
    ReadAtLeast(direct_ ? uncached_ : cached_, offset, out, wanted);
    if (!direct_) {
      // We hold these bytes ourselves now; a second copy would only push out other programs' pages.
      posix_fadvise(cached_.get(), static_cast<off_t>(offset), static_cast<off_t>(out.size()),
                    POSIX_FADV_DONTNEED);
    }
  }

 private:
  void ReadAtLeast(const Descriptor& from, uint64_t offset, std::span<std::byte> out,
                   size_t wanted) const {
    for (size_t done = 0; done < wanted;) {
      const ssize_t got = pread(from.get(), out.data() + done, out.size() - done,
                                static_cast<off_t>(offset + done));
      if (got < 0 && errno == EINTR) continue;
      if (got <= 0) {
        Fail(ErrorKind::kIo, "cannot read {} at offset {}: {}", path_.string(), offset + done,
             got == 0 ? "the file ends there. Was it changed while in use? Download it again."
                      : ErrnoText(errno) + ". Check the drive and its cable.");
      }
      done += static_cast<size_t>(got);
    }
  }

  std::filesystem::path path_;
  Descriptor cached_;
  Descriptor uncached_;
  bool direct_;
  uint64_t size_;
  uint64_t device_;
  uint64_t stamp_;
};

class PosixStorage final : public Storage {
 public:
  std::unique_ptr<File> Open(const std::filesystem::path& path) override {
    Descriptor cached(path, 0);
    if (cached.get() < 0 && (errno == ENOENT || errno == ENOTDIR)) return nullptr;
    struct stat status {};
    if (cached.get() < 0 || fstat(cached.get(), &status) != 0) {
      Fail(ErrorKind::kIo, "cannot open {}: {}.", path.string(), ErrnoText(errno));
    }
    if (!S_ISREG(status.st_mode)) {
      Fail(ErrorKind::kIo, "cannot open {}: it is not a regular file.", path.string());
    }
    return std::make_unique<PosixFile>(path, std::move(cached), status);
  }

  std::unique_ptr<StagedFile> Stage(const std::filesystem::path& path) override {
    return posix::Stage(path);
  }
  void Remove(const std::filesystem::path& path) override { posix::Remove(path); }
  Space SpaceAt(const std::filesystem::path& path) override { return posix::SpaceAt(path); }
};

}  // namespace

Storage& SystemStorage() {
  static PosixStorage storage;
  return storage;
}

}  // namespace sluice
