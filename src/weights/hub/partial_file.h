// A file that is partly downloaded. It consists of NAME.partial, which is sparse; NAME.ranges, the
// map of what is in it; and NAME.checksums, which has a checksum of each page as it came over the
// network.
#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "os/output_file.h"
#include "weights/hub/page_checksums.h"
#include "weights/hub/repository.h"

namespace sluice::hub {

// The map never names bytes or checksums that are not on the drive. Failures throw kIo. Any number
// of threads may call the const functions at once; the others need exclusive access.
class PartialFile {
 public:
  // A range that the file holds, and the unit in which ranges are dropped.
  struct Piece {
    uint64_t bytes = 0;
    uint64_t last_use = 0;  // Larger is more recent. 0 means that the piece is never dropped.
    // False for a piece from a map of version 1, whose pages get checksums when they are first
    // read.
    bool has_checksums = true;
  };
  // A range that the file holds, all of it with checksums or all of it from a map of version 1.
  struct Extent {
    ByteRange range;
    bool has_checksums;
  };
  using Pieces = std::map<uint64_t, Piece>;  // By offset. They do not overlap.

  // Loads the map. The file holds nothing if its files are missing, damaged or another file's.
  // Nothing is written yet.
  PartialFile(const std::filesystem::path& folder, RemoteFile remote);

  const RemoteFile& remote() const { return remote_; }
  const std::filesystem::path& path() const { return path_; }
  std::filesystem::path data_path() const { return path_.native() + std::string(kStagedSuffix); }
  const Pieces& pieces() const { return pieces_; }
  uint64_t held_bytes() const;
  // The parts of `range` that the file lacks, and those that it holds, in order.
  std::vector<ByteRange> Missing(ByteRange range) const;
  std::vector<Extent> Held(ByteRange range) const;

  // Returns the runs of pages of `extent` whose `bytes`, as read from the data file, differ from
  // their checksums. It does not use the pieces, so it may run while they are being changed.
  std::vector<ByteRange> FindDamage(const Extent& extent, std::span<const std::byte> bytes) const;
  // Saves the checksums that FindDamage took of pages that had none.
  void SaveChecksums() const { checksums_->Save(); }
  // Checks all pieces, and takes the damaged pages out of the map. `advance` is told of each step's
  // bytes. If it returns false, DropDamaged drops nothing and returns false.
  bool DropDamaged(const std::function<bool(uint64_t bytes)>& advance);

  // Opens or creates the data file. Call it before the first Write.
  void Create();
  // A range may come in calls of any size, in order, the first of which starts a page.
  void Write(uint64_t offset, std::span<const std::byte> bytes) const;
  void Sync() const;
  // Adds `range`, which has been written and synced, to the map. It must be whole pages, except at
  // the file's end.
  void Record(ByteRange range, uint64_t last_use = 0);
  // Sets the `last_use` of the droppable pieces that overlap `range`.
  void Touch(ByteRange range, uint64_t last_use);
  // Saves what Touch has changed, which otherwise reaches the drive with the map's next change.
  void SaveUses();
  // From now on `ranges`, which are in order, are never dropped, and all else may be.
  void FixOnly(std::span<const ByteRange> ranges);
  // Drops the pieces that start at `offsets`, and frees their room on the drive.
  void Drop(std::span<const uint64_t> offsets);

  // Copies the undamaged pages into `other`, the same file in another folder, and removes this one.
  void MoveInto(PartialFile& other);
  // Gives the data file its final name, and removes the map and the checksums.
  void Finish();
  void Remove();

 private:
  std::filesystem::path map_path() const { return path_.native() + ".ranges"; }
  void SaveMap() const;
  // Reads and checks all pieces, and passes the bytes to `visit`. Returns the damaged ranges, or
  // nothing if `visit` returned false.
  std::optional<std::vector<ByteRange>> Scan(
      const std::function<bool(uint64_t offset, std::span<const std::byte>)>& visit) const;
  // Takes `damaged` out of the map, once all other pages have their checksums on the drive.
  void KeepAllBut(std::span<const ByteRange> damaged);

  RemoteFile remote_;
  std::filesystem::path path_;
  Pieces pieces_;
  bool touched_ = false;
  std::unique_ptr<OutputFile> data_;
  std::unique_ptr<PageChecksums> checksums_;  // Never null.
};

// Drops the least recently used of the droppable pieces until the rest of those have at most
// `max_bytes`. Returns the bytes of that rest.
uint64_t DropOldest(std::span<PartialFile* const> files, uint64_t max_bytes);

}  // namespace sluice::hub
