// The ways to write a file: in place (OutputFile), as an atomic replacement of a user's file
// (ReplacementFile), or as nameless scratch space (ScratchFile).
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>

#include "os/descriptor.h"
#include "os/storage.h"

namespace sluice {

// A file that is written in place, such as a shard or a share. Any number of threads may write to
// it at once. Failures throw kIo.
class OutputFile {
 public:
  enum class Existing { kRefuse, kKeep };

  // Opens the file, and sets its length to `bytes`. What is never written stays a hole.
  OutputFile(std::filesystem::path path, uint64_t bytes, Existing existing = Existing::kRefuse);

  void Write(uint64_t offset, std::string_view bytes) const;
  void Write(uint64_t offset, std::span<const std::byte> bytes) const {
    Write(offset, std::string_view(reinterpret_cast<const char*>(bytes.data()), bytes.size()));
  }
  // Returns once all writes are on the drive. It also drops the file from the page cache, since
  // weights are read past that.
  void Sync() const;
  // Frees the space of the whole pages in `range`, which then read as zeros.
  void Punch(ByteRange range) const;

 private:
  [[noreturn]] void FailWith(int code) const;

  std::filesystem::path path_;
  Descriptor fd_;
};

// New contents for a user's file, which take its place only at Commit: a process that fails or is
// killed leaves the file as it was. A symbolic link stays a link, and an existing file keeps its
// owner, mode and access list. Until Commit only the owner can read contents that will replace a
// file. Failures throw kIo.
class ReplacementFile {
 public:
  // Throws if the file exists and is read-only.
  explicit ReplacementFile(const std::filesystem::path& path);
  ~ReplacementFile();

  // The descriptor of the new contents, for locking or truncating them.
  int fd() const { return fd_.get(); }
  void Write(uint64_t offset, std::string_view bytes) const;
  void Commit();

 private:
  std::filesystem::path path_;
  std::filesystem::path temporary_;
  bool named_ = false;  // Whether the contents have the name `temporary_` now.
  Descriptor fd_;
};

// Room on a drive for data that would not fit the memory budget. It has no name, so no other user
// can read it and nothing is left of it when the process ends. Failures throw kIo.
class ScratchFile {
 public:
  explicit ScratchFile(const std::filesystem::path& folder);

  uint64_t size() const { return size_; }
  void Write(uint64_t offset, std::string_view bytes);
  // Bytes that were never written read as zeros.
  std::string Read(ByteRange range) const;

 private:
  std::string name_;  // What errors call it.
  Descriptor fd_;
  uint64_t size_ = 0;
};

// Returns the file that writing to `path` would change or make. Unlike Resolved, this also follows
// a link whose target does not exist yet.
std::filesystem::path WriteTarget(const std::filesystem::path& path);

// Throws kIo if `path` exists and is marked read-only, even for a user who may ignore the mark.
void RefuseReadOnly(const std::filesystem::path& path);

// Creates the file `path`, which must not exist, writes `contents`, and syncs it.
void WriteNewFile(const std::filesystem::path& path, std::string_view contents);

// Returns the space that `path` takes up on its drive, or 0 if it does not exist.
uint64_t AllocatedBytes(const std::filesystem::path& path);

}  // namespace sluice
