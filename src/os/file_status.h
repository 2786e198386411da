// What the file system records about a file, apart from its bytes. Links are followed.
#pragma once

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <vector>

#include "os/storage.h"

namespace sluice {

struct FileStatus {
  // A hash of the inode's number and birth time, since a deleted file's number is soon used again.
  uint64_t inode = 0;
  // A hash of the size and the modification time. Copies that preserve times have the same one.
  uint64_t write_stamp = 0;
  // Whether the modification time has a fraction of a second. Archives and reproducible builds give
  // whole seconds, often the same to unrelated files.
  bool precise_write_time = false;
  // The inode's change time, which every write moves and no program can set.
  std::chrono::system_clock::time_point changed;
};

// Returns nothing if the file is missing or cannot be looked at.
std::optional<FileStatus> StatusOf(const std::filesystem::path& path);

// Returns the ranges of a sparse file that are not holes, in order. Throws kIo.
std::vector<ByteRange> DataRanges(const std::filesystem::path& path);

}  // namespace sluice
