#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <string>

#include "base/mutex.h"
#include "os/forwarding.h"
#include "support/files.h"

// Changes files in the ways that drives and careless tools do.
namespace sluice::test {

using Edit = std::function<void(std::string& bytes)>;

inline Edit BitAt(uint64_t offset) {
  return [offset](std::string& bytes) { bytes.at(offset) ^= 4; };
}

// Writes the file in place, which gives it a new modification time.
inline void Rewrite(const std::filesystem::path& path, const Edit& edit) {
  std::string bytes = ReadFile(path);
  edit(bytes);
  WriteFile(path, bytes);
}

// Writes the file in place and puts its modification time back, as `cp -p` would.
inline void RewriteKeepingTime(const std::filesystem::path& path, const Edit& edit) {
  const auto time = std::filesystem::last_write_time(path);
  Rewrite(path, edit);
  std::filesystem::last_write_time(path, time);
}

// The real files, whose bytes can also change with no trace in their times, as on a failing drive.
class DecayingStorage : public ForwardingStorage {
 public:
  void Decay(const std::filesystem::path& path, const Edit& edit) {
    const uint64_t before = Open(path)->stamp();
    RewriteKeepingTime(path, edit);
    const MutexLock lock(mutex_);
    stamps_[{SystemStorage().Open(path)->stamp(), path.filename()}] = before;
  }

  std::unique_ptr<File> Open(const std::filesystem::path& path) override {
    std::unique_ptr<File> file = ForwardingStorage::Open(path);
    const MutexLock lock(mutex_);
    const auto stamp = file ? stamps_.find({file->stamp(), path.filename()}) : stamps_.end();
    if (stamp == stamps_.end()) return file;
    return std::make_unique<WithStamp>(std::move(file), stamp->second);
  }

 private:
  class WithStamp final : public ForwardingFile {
   public:
    WithStamp(std::unique_ptr<File> file, uint64_t stamp)
        : ForwardingFile(std::move(file)), stamp_(stamp) {}
    uint64_t stamp() const override { return stamp_; }

   private:
    uint64_t stamp_;
  };

  Mutex mutex_;
  // From a file's real stamp and its name to the stamp that it had before it decayed.
  std::map<std::pair<uint64_t, std::filesystem::path>, uint64_t> stamps_ SLUICE_GUARDED_BY(mutex_);
};

}  // namespace sluice::test
