#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>

#include "os/file_lock.h"

namespace sluice {

// A cache fills slowly, so memory that looks free may be another process's budget. Each says what
// it means to use in the name of a locked, empty file, in a folder that all users share. Where that
// folder cannot be used, nothing is claimed.
class MemoryClaim {
 public:
  // $SLUICE_CLAIMS_DIR, /dev/shm or /tmp.
  static std::filesystem::path DefaultFolder();
  // What other processes have claimed, and not yet taken.
  static uint64_t Outstanding(const std::filesystem::path& folder);

  // Until Set, others that start wait for this one.
  explicit MemoryClaim(std::filesystem::path folder);
  ~MemoryClaim();

  void Set(uint64_t bytes);

 private:
  std::filesystem::path folder_, path_;
  std::unique_ptr<FileLock> folder_lock_, file_;
};

}  // namespace sluice
