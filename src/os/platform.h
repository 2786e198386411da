#pragma once

#include <sys/stat.h>

#include <filesystem>
#include <optional>

#include "os/storage.h"

// What differs between Linux and macOS in the use of files. Those that return a bool set errno.
namespace sluice::platform {

// A descriptor whose reads bypass the page cache, or -1.
int OpenUncached(const std::filesystem::path& path, int flags);

timespec WriteTime(const struct stat& status);
timespec ChangeTime(const struct stat& status);
// Zero if the file system does not record when a file was made.
timespec BirthTime(const std::filesystem::path& path);

// Space that was reserved but never written. SEEK_HOLE misses it once it is in the page cache.
std::optional<ByteRange> FindReservedRange(int fd, uint64_t size);

// Zero bytes means up to the end.
void DropFromCache(int fd, ByteRange range);
// Starts the drive now, so that it works meanwhile and Sync has little to wait for.
void StartWriting(int fd, ByteRange range);
// Through the drive's own cache too.
bool Sync(int fd);
// Frees whole pages, which then read as zeros.
bool PunchHole(int fd, ByteRange range);

}  // namespace sluice::platform
