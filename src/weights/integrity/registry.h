// What Sluice remembers of the model files that it has read: where each was, how to recognise it
// without reading it, and the checksums of its chunks. docs/formats.md has the files.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "base/mutex.h"
#include "os/storage.h"
#include "weights/drives/source.h"

namespace sluice {

// A file as it was when it was last read whole and found good. If it never was, `content` is 0.
struct FileRecord {
  uint64_t bytes = 0;
  uint64_t inode = 0;
  int64_t changed_ns = 0;    // Its inode's change time, which orders the records of one file.
  uint64_t write_stamp = 0;  // A hash of its size and modification time.
  uint64_t stamp = 0;        // A hash of its size, both times and samples of its bytes.
  uint64_t content = 0;      // A hash of all of its bytes.
  // The publisher's hash that the file has, or that the user has allowed it to lack, or empty.
  std::string settled_hash;
  bool edited = false;  // It is a small file that the user has allowed to lack that hash.
  // The content that was last found in its place and refused as damage, or 0.
  uint64_t refused_content = 0;
  uint64_t refused_places = 0;  // In how many places the refused content differed.
  std::string target;           // Its path with all links followed.
  std::string mount;            // The mount point of `target`, to tell an unmounted drive.

  bool operator==(const FileRecord&) const = default;
};

struct FolderRecord {
  std::string state_name;  // The state folder's name, if a model's config.json lies here.
  std::map<std::string, FileRecord> files;
};

// Any number of threads and processes may use one state folder's registry. A record that is damaged
// counts as missing, and a failure to write is kept for write_fault(), so nothing here throws.
class Registry {
 public:
  // With an empty `state_dir` nothing is stored, and records last only as long as this object.
  Registry(Storage& storage, const std::filesystem::path& state_dir);

  Storage& storage() const { return storage_; }
  const std::filesystem::path& state_dir() const { return state_dir_; }
  // The message of the first write that failed, or an empty string.
  std::string write_fault() const;

  // Every `folder` that the registry is given must be a resolved path.
  FolderRecord Folder(const std::filesystem::path& folder);
  std::map<std::filesystem::path, FolderRecord> AllFolders();
  std::optional<FileRecord> Find(const std::filesystem::path& folder, const std::string& name);
  // The records of all files with that name, by folder.
  std::map<std::filesystem::path, FileRecord> FilesNamed(const std::string& name);

  // These four take effect at once, and reach the drive with Save.
  void Put(const std::filesystem::path& folder, const std::string& name, const FileRecord& record);
  void SetStateName(const std::filesystem::path& folder, const std::string& state_name);
  void Forget(const std::filesystem::path& folder);
  void Forget(const std::filesystem::path& folder, const std::string& name);
  void Save();

  // The checksums of `content`, cut into chunks as `source` is. Empty if none are recorded.
  std::vector<uint64_t> LoadSums(uint64_t content, const Source& source) const;
  void SaveSums(uint64_t content, const Source& source, std::span<const uint64_t> sums);
  // Removes the checksums of contents that no record names, and returns their bytes.
  uint64_t RemoveUnusedSums();

  // Runs `write` while no other process writes to the registry. An Error that it throws becomes the
  // write fault.
  void Write(const std::function<void()>& write);

 private:
  // What this process has changed of one folder's record since it was last saved.
  struct Changes {
    bool forgotten = false;
    bool state_name = false;
    std::set<std::string> files;
  };

  std::filesystem::path RecordPath(const std::filesystem::path& folder) const;
  std::filesystem::path SumsPath(uint64_t content, const Source& source) const;
  FolderRecord& Loaded(const std::filesystem::path& folder) SLUICE_REQUIRES(mutex_);
  void LoadAll() SLUICE_REQUIRES(mutex_);
  void SaveFolder(const std::filesystem::path& folder, const Changes& changes)
      SLUICE_REQUIRES(mutex_);

  Storage& storage_;
  const std::filesystem::path state_dir_;
  Mutex writing_;  // It is taken before `mutex_`.
  mutable Mutex mutex_;
  std::map<std::filesystem::path, FolderRecord> folders_ SLUICE_GUARDED_BY(mutex_);
  std::map<std::filesystem::path, Changes> changes_ SLUICE_GUARDED_BY(mutex_);
  bool all_loaded_ SLUICE_GUARDED_BY(mutex_) = false;
  std::string write_fault_ SLUICE_GUARDED_BY(mutex_);
};

enum class Presence {
  kPresent,
  kAway,  // Its drive is not mounted where it was, or does not answer.
  kGone,  // Its drive is there, and its files are not.
};

// Judges a folder by its shards, wherever their links lead, or if it has none by its small files.
Presence PresenceOf(Storage& storage, const std::filesystem::path& folder,
                    const FolderRecord& record);

}  // namespace sluice
