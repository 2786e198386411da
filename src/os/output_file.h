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

// A file to write. Any number of threads may write to it at once. Failures throw kIo.
class OutputFile {
 public:
  enum class Existing { kRefuse, kKeep };

  // What is never written of its `bytes` stays a hole.
  OutputFile(std::filesystem::path path, uint64_t bytes, Existing existing = Existing::kRefuse);

  void Write(uint64_t offset, std::string_view bytes) const;
  void Write(uint64_t offset, std::span<const std::byte> bytes) const {
    Write(offset, std::string_view(reinterpret_cast<const char*>(bytes.data()), bytes.size()));
  }
  // Returns once the drive has it all. Weights are read past the page cache, so it leaves that.
  void Sync() const;
  // Frees the room of whole pages.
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

// The file that writing to `path` would change or make. Unlike Resolved, this also follows a link
// whose target does not exist yet.
std::filesystem::path WriteTarget(const std::filesystem::path& path);

// Throws kIo if `path` exists and is marked read-only, even for a user who may ignore the mark.
void RefuseReadOnly(const std::filesystem::path& path);

// Creates, writes and syncs.
void WriteNewFile(const std::filesystem::path& path, std::string_view contents);

// What `path` takes up on its drive; 0 if it does not exist.
uint64_t AllocatedBytes(const std::filesystem::path& path);

}  // namespace sluice
