// The file operations that differ between Linux (linux_files.cc) and macOS (macos_files.cc).
// Functions that return a bool set errno when they fail.
#pragma once

#include <sys/stat.h>

#include <filesystem>
#include <optional>

#include "os/storage.h"

namespace sluice::platform {

// Returns a descriptor whose reads bypass the page cache, or -1.
int OpenUncached(const std::filesystem::path& path, int flags);

timespec WriteTime(const struct stat& status);
timespec ChangeTime(const struct stat& status);
// Returns zero if the file system does not record when a file was made.
timespec BirthTime(const std::filesystem::path& path);

// Returns the first range that was reserved but never written. SEEK_HOLE misses such a range once
// it is in the page cache.
std::optional<ByteRange> FindReservedRange(int fd, uint64_t size);

// Drops `range` from the page cache. A range of zero bytes runs to the end of the file.
void DropFromCache(int fd, ByteRange range);
// Starts writing `range` to the drive without waiting, so that Sync has little to wait for.
void StartWriting(int fd, ByteRange range);
// Flushes the file to the drive, and through the drive's own cache too.
bool Sync(int fd);
// Frees whole pages, which then read as zeros.
bool PunchHole(int fd, ByteRange range);

}  // namespace sluice::platform
