#include <fcntl.h>
#include <linux/fiemap.h>
#include <linux/fs.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <new>

#include "os/platform.h"

namespace sluice::platform {
namespace {

std::optional<ByteRange> FindUnwrittenExtent(int fd, uint64_t size, uint32_t flags) {
  constexpr uint32_t kBatch = 256;
  alignas(fiemap) std::byte buffer[sizeof(fiemap) + kBatch * sizeof(fiemap_extent)] = {};
  for (uint64_t at = 0; at < size;) {
    auto* map = new (buffer) fiemap{
        .fm_start = at, .fm_length = size - at, .fm_flags = flags, .fm_extent_count = kBatch};
    if (ioctl(fd, FS_IOC_FIEMAP, map) != 0 || map->fm_mapped_extents == 0) break;
    for (const fiemap_extent& extent : std::span(&map->fm_extents[0], map->fm_mapped_extents)) {
      at = std::min<uint64_t>(extent.fe_logical + extent.fe_length, size);
      if ((extent.fe_flags & FIEMAP_EXTENT_UNWRITTEN) == 0) continue;
      return ByteRange{extent.fe_logical, at - extent.fe_logical};
    }
  }
  return std::nullopt;
}

}  // namespace

int OpenUncached(const std::filesystem::path& path, int flags) {
  return open(path.c_str(), flags | O_DIRECT);
}

timespec WriteTime(const struct stat& status) { return status.st_mtim; }
timespec ChangeTime(const struct stat& status) { return status.st_ctim; }

timespec BirthTime(const std::filesystem::path& path) {
  struct statx status {};
  if (statx(AT_FDCWD, path.c_str(), 0, STATX_BTIME, &status) != 0 ||
      (status.stx_mask & STATX_BTIME) == 0)
    return {};
  return {status.stx_btime.tv_sec, status.stx_btime.tv_nsec};
}

std::optional<ByteRange> FindReservedRange(int fd, uint64_t size) {
  // Data that is only waiting to be written out looks reserved too.
  if (!FindUnwrittenExtent(fd, size, 0)) return std::nullopt;
  return FindUnwrittenExtent(fd, size, FIEMAP_FLAG_SYNC);
}

void DropFromCache(int fd, ByteRange range) {
  posix_fadvise(fd, static_cast<off_t>(range.offset), static_cast<off_t>(range.bytes),
                POSIX_FADV_DONTNEED);
}

void StartWriting(int fd, ByteRange range) {
  sync_file_range(fd, static_cast<off_t>(range.offset), static_cast<off_t>(range.bytes),
                  SYNC_FILE_RANGE_WRITE);
}

bool Sync(int fd) { return fsync(fd) == 0; }

bool PunchHole(int fd, ByteRange range) {
  return fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, static_cast<off_t>(range.offset),
                   static_cast<off_t>(range.bytes)) == 0;
}

}  // namespace sluice::platform
