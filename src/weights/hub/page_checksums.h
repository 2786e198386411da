// The checksums of a partial file's pages, so that a read of any size can be checked without
// reading more of the file.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <map>
#include <span>
#include <utility>
#include <vector>

#include "base/mutex.h"
#include "os/storage.h"
#include "weights/hub/repository.h"

namespace sluice::hub {

// The checksums lie in a sparse table on the drive, 8 bytes for each page at the page's index, and
// only those that are new are in memory. Thread-safe. Failures throw kIo.
class PageChecksums {
 public:
  // What Check does with a page that has no checksum in the table.
  enum class IfAbsent {
    kDamaged,  // It should have one, so the table is damaged and the page cannot be trusted.
    kAdopt,    // It was fetched before there were checksums, and gets that of its present bytes.
  };

  // `path` names the table's file. Nothing is read or written yet.
  PageChecksums(std::filesystem::path path, const RemoteFile& remote);

  // Takes the checksums of `bytes`, which lie at `offset` in the file. A page may come in several
  // calls, which must then be in order.
  void Add(uint64_t offset, std::span<const std::byte> bytes);
  // Returns the runs of pages in `bytes` that differ from their saved checksums. `bytes` are whole
  // pages, except at the file's end.
  std::vector<ByteRange> Check(uint64_t offset, std::span<const std::byte> bytes,
                               IfAbsent if_absent);

  // Writes the added and adopted checksums into the table.
  void Save();
  // Calls Save, and returns once the drive has the table.
  void Sync();
  // Frees the part of the table that serves only `ranges` of the file.
  void Free(std::span<const ByteRange> ranges);
  void Remove();

 private:
  uint64_t SumOf(std::span<const std::byte> page) const;
  uint64_t table_bytes() const;
  void WriteUnsaved() SLUICE_REQUIRES(mutex_);

  const std::filesystem::path path_;
  const uint64_t file_bytes_;
  const uint64_t salt_;
  Mutex mutex_;
  // The beginnings of pages whose ends have not come yet, by the page's index.
  std::map<uint64_t, std::vector<std::byte>> begun_ SLUICE_GUARDED_BY(mutex_);
  // Pairs of a page's index and its checksum, oldest first.
  std::vector<std::pair<uint64_t, uint64_t>> unsaved_ SLUICE_GUARDED_BY(mutex_);
};

}  // namespace sluice::hub
