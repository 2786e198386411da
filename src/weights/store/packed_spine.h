// The file that holds the packed spine, so that later starts need not pack it again. It is only a
// cache, and is tied to the checksums of the weights that it was made from. See docs/formats.md.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <vector>

#include "os/file_lock.h"
#include "weights/drives/state_dir.h"
#include "weights/store/block_packer.h"
#include "weights/store/catalog.h"

namespace sluice {

std::filesystem::path PackedSpinePath(const StateDir& state, SpineForm form = SpineForm::kExact);

struct PackedSpine {
  static constexpr std::string_view kSourceName = "spine";

  // Opens the file in `state`. Absent if there is none, or it is damaged, or was made from other
  // weights. Throws kIo.
  static std::optional<PackedSpine> Open(Storage& storage, const StateDir& state,
                                         const Catalog& catalog, const Sources& shards);

  std::shared_ptr<Source> source;
  std::vector<PackedLayout> layouts;  // The layout of each block.
  std::vector<ByteRange> pages;       // Where each block lies in the file.
};

// Whether the packed spine in `state` was written after `shard`, which is one of `shards`, and yet
// made from other bytes than the shard's checksums say. It reads no other shard's checksums.
bool PackedSpineDisputes(Storage& storage, const StateDir& state, const Catalog& catalog,
                         const Sources& shards, const Source& shard);

// Writes the file a stripe at a time, taking the blocks in order. Failures throw kIo.
class PackedSpineWriter {
 public:
  // Removes any earlier file, and begins a new one. Returns null if there is no room, or another
  // process is writing it.
  static std::unique_ptr<PackedSpineWriter> Begin(Storage& storage, const StateDir& state,
                                                  const Catalog& catalog, const Sources& shards);

  PackedSpineWriter(std::unique_ptr<FileLock> lock, std::unique_ptr<StagedFile> file,
                    uint64_t origin)
      : lock_(std::move(lock)), file_(std::move(file)), origin_(origin) {}

  size_t blocks_written() const { return blocks_written_; }
  // Writes one more stripe of `block`, the next block. Returns true if that was its last stripe.
  bool WriteSome(const PackedBlock& block);
  // Writes the index and the header, and gives the file its name. All blocks must be written.
  void Commit();

 private:
  std::unique_ptr<FileLock> lock_;
  std::unique_ptr<StagedFile> file_;
  uint64_t origin_;
  size_t blocks_written_ = 0;
  size_t stripes_written_ = 0;  // The stripes written of the current block.
  uint64_t end_ = kPageBytes;   // Where the finished blocks end in the file.
  std::vector<uint64_t> layout_words_;
  std::vector<uint64_t> sums_;
};

}  // namespace sluice
