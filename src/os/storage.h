// The interface through which Sluice reads and writes a model's files. Tests, simulated drives and
// on-demand downloads put their own Storage in place of the system's.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace sluice {

// Direct reads need offsets, lengths and addresses that are multiples of this.
inline constexpr size_t kPageBytes = 4096;

// A range of bytes in a file.
struct ByteRange {
  uint64_t offset = 0;
  uint64_t bytes = 0;

  uint64_t end() const { return offset + bytes; }
};

// An open, read-only file. Any number of threads may call it at once. Failures throw kIo.
class File {
 public:
  virtual ~File() = default;

  virtual const std::filesystem::path& path() const = 0;
  // Returns the file's length at the time it was opened.
  virtual uint64_t size() const = 0;
  // Returns a number that is equal for files on the same drive.
  virtual uint64_t device() const = 0;
  // Returns a hash of the file's size, modification time and inode change time when it was opened.
  // Any write changes it, even one that puts the modification time back.
  virtual uint64_t stamp() const = 0;
  // Whether ReadPages bypasses the page cache.
  virtual bool direct() const = 0;
  // Whether reads may have to fetch the file over the network.
  virtual bool remote() const { return false; }
  // Whether the bytes of the range can be read without the network.
  virtual bool Holds(ByteRange /*range*/) const { return true; }
  // Returns the first range that was never written, if the file system tells.
  virtual std::optional<ByteRange> FindHole() const = 0;

  // Fills all of `out` from any `offset`, through the page cache. Use it for metadata.
  virtual void Read(uint64_t offset, std::span<std::byte> out) const = 0;
  // Fills `out`, up to the end of the file. `offset` and `out` must be whole pages. Use it for
  // weights.
  virtual void ReadPages(uint64_t offset, std::span<std::byte> out) const = 0;
};

inline constexpr std::string_view kStagedSuffix = ".partial";

// A file that takes its name only once it is whole and on the drive. Until then it has
// kStagedSuffix, and destroying it removes it. Failures throw kIo.
class StagedFile {
 public:
  virtual ~StagedFile() = default;

  virtual void Write(uint64_t offset, std::span<const std::byte> bytes) = 0;
  virtual void Commit() = 0;
};

// The file system that holds a path, or would hold it.
struct Space {
  uint64_t device = 0;
  std::filesystem::path mount;
  uint64_t free_bytes = 0;
  uint64_t capacity_bytes = 0;
};

// Opens, writes and removes files. It is thread-safe, and must outlive the files that it opens.
class Storage {
 public:
  virtual ~Storage() = default;

  // Returns null if there is no such file. Anything else that is not a readable, regular file
  // throws kIo.
  virtual std::unique_ptr<File> Open(const std::filesystem::path& path) = 0;
  // Starts a file that will be called `path`, and makes the folders that it needs. Only one process
  // may stage a path at a time.
  virtual std::unique_ptr<StagedFile> Stage(const std::filesystem::path& path) = 0;
  // Removes a file or an empty folder, if `path` is one.
  virtual void Remove(const std::filesystem::path& path) = 0;
  virtual Space SpaceAt(const std::filesystem::path& path) = 0;
};

// Returns the storage of the machine's own file systems.
Storage& SystemStorage();

// Returns all of `file`. A file longer than `limit_bytes` throws kCheckpoint before any read.
std::string ReadWholeFile(const File& file, uint64_t limit_bytes);

// Replaces `path` atomically with `contents`.
void WriteWholeFile(Storage& storage, const std::filesystem::path& path, std::string_view contents);

// These two functions let only the owner use a file or folder. Both throw kIo, also if the file
// system ignores modes.
void MakePrivate(const std::filesystem::path& path);
std::unique_ptr<StagedFile> StagePrivately(Storage& storage, const std::filesystem::path& path);

// Throws kCheckpoint if `file` is remote. Call it before work that would read all of a file, or
// time it.
void RefuseRemote(const File& file);

// Throws kCheckpoint if `contents` are what git leaves at `path` in place of a large file.
void RefuseLfsPointer(std::string_view contents, const std::filesystem::path& path);

}  // namespace sluice
