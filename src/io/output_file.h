#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>
#include <string_view>

#include "io/storage.h"

namespace sluice {

// A file to write. Any number of threads may write to it at once. Failures throw kIo.
class OutputFile {
 public:
  enum class Existing { kRefuse, kKeep };

  // What is never written of its `bytes` stays a hole.
  OutputFile(std::filesystem::path path, uint64_t bytes, Existing existing = Existing::kRefuse);
  ~OutputFile();
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;

  void Write(uint64_t offset, std::span<const std::byte> bytes) const;
  void Write(uint64_t offset, std::string_view text) const {
    Write(offset, std::as_bytes(std::span(text)));
  }
  // Returns once the drive has it all. Weights are read past the page cache, so it leaves that.
  void Sync() const;
  // Frees the room of whole pages.
  void Punch(ByteRange range) const;

 private:
  [[noreturn]] void FailWith(int code) const;

  std::filesystem::path path_;
  int fd_;
};

// Creates, writes and syncs.
void WriteNewFile(const std::filesystem::path& path, std::string_view contents);

// What `path` takes up on its drive; 0 if it does not exist.
uint64_t AllocatedBytes(const std::filesystem::path& path);

}  // namespace sluice
