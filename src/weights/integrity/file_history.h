// Connects an open file with the registry's records of it, also after it was moved.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "os/file_status.h"
#include "weights/integrity/publisher_hash.h"
#include "weights/integrity/registry.h"

namespace sluice {

// How much a check reads, and what it makes of a file that differs from its record.
enum class CheckMode {
  kOpen,           // Reads only files that are new or were written, and takes up replacements.
  kVerify,         // Reads every file, and believes the record.
  kAcceptChanges,  // Reads every file, and believes the file.
};

enum class Verdict {
  kPublished,  // It has its publisher's hash.
  kUnchanged,  // There is no such hash, and it is as it was recorded.
  kRecorded,   // There was nothing to compare it with, or it replaces the recorded file.
  kDamaged,
};

struct Finding {
  std::filesystem::path path;
  Verdict verdict = Verdict::kRecorded;
  std::string fault;  // For a damaged file: what is wrong with it, and what to do.
};

// Ends the fault of a file that differs from its record.
inline constexpr std::string_view kRestoreOrAccept =
    "Download it again or restore it. If you changed it on purpose, run `sluice verify` on the "
    "model with --accept-changes.";

// Changes go into the registry, which the caller saves. One thread at a time may call a history.
class FileHistory {
 public:
  // A record, and the folder that it belongs to.
  struct Entry {
    std::filesystem::path folder;
    FileRecord record;
  };

  // Reads a few samples of `file`. Both arguments must outlive the history. Throws kIo.
  FileHistory(Registry& registry, const File& file);

  // The record of this very file, if nothing can have written to it since. Its bytes may still have
  // decayed, which the checksums show when they are read.
  const std::optional<Entry>& untouched() const { return untouched_; }
  // The record that the file is to be compared with: the untouched one, or else that of its path or
  // of a file which has moved here.
  std::optional<Entry> Earlier() const;
  bool IsHere(const Entry& entry) const { return entry.folder == folder_; }
  // Whether the file's size or modification time differ from the record's.
  bool WrittenSince(const FileRecord& record) const {
    return record.write_stamp != status_.write_stamp;
  }
  // Another folder that is recorded to have a good file of this name with that content.
  std::optional<std::filesystem::path> FolderWith(uint64_t content) const;
  // Whether that content was refused as damage here, or in another folder and is good nowhere.
  bool WasRefused(uint64_t content) const;
  const std::string& name() const { return name_; }

  // Call it before reading the file whole. It waits, if the file has only just been written, until
  // a further write would get a later change time.
  void AwaitClockTick() const;

  // Gives this path the record of untouched(), which may be that of a path the file had before.
  void Keep();
  // Records the file as good, with that content.
  void Accept(uint64_t content, const std::string& settled_hash, bool edited = false);
  // Remembers that `content` is damaged, in that many places if it is a shard, and keeps `earlier`
  // as the truth for this path.
  void Refuse(const std::optional<Entry>& earlier, uint64_t content, size_t places = 0);

 private:
  std::optional<Entry> FindUntouched() const;
  // The records under the file's name in other folders.
  std::vector<Entry> Namesakes() const;
  // Whether `entry` is this path's own, or its folder no longer has a file of this name.
  bool HasLeft(const Entry& entry) const;
  void Put(FileRecord record);

  Registry& registry_;
  const File& file_;
  std::filesystem::path folder_;
  std::string name_;
  FileStatus status_;
  uint64_t stamp_;
  std::optional<Entry> untouched_;
};

// Whether the record shows that the file needs no comparing with any of `hashes`.
bool IsSettled(const FileRecord& record, const PublisherHashes& hashes);

// Throws kIo if the file at the path of `file` is no longer the one that was opened.
void CheckNotRewritten(Storage& storage, const File& file);

}  // namespace sluice
