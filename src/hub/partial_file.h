#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "hub/repository.h"
#include "io/output_file.h"

namespace sluice::hub {

// A file that is being fetched: NAME.partial, which is sparse, and NAME.ranges, which says what is
// in it. The map never names bytes that are not on the drive. Failures throw kIo.
//
// Any number of threads may call the const functions; the others need it to themselves.
class PartialFile {
 public:
  struct Piece {
    uint64_t bytes = 0;
    uint64_t last_use = 0;  // 0: it is never dropped.
  };
  using Pieces = std::map<uint64_t, Piece>;  // By offset. They do not overlap.

  // Empty if there are no files, or they are damaged or another file's. It writes nothing yet.
  PartialFile(const std::filesystem::path& folder, RemoteFile remote);

  const RemoteFile& remote() const { return remote_; }
  const std::filesystem::path& path() const { return path_; }
  std::filesystem::path data_path() const;
  const Pieces& pieces() const { return pieces_; }
  uint64_t held_bytes() const;
  std::vector<ByteRange> Missing(ByteRange range) const;

  // Before the first Write.
  void Create();
  void Write(uint64_t offset, std::span<const std::byte> bytes) const {
    data_->Write(offset, bytes);
  }
  void Sync() const { data_->Sync(); }
  // What has been written and synced. Ranges must be whole pages, but at the file's end.
  void Record(ByteRange range, uint64_t last_use = 0);
  void Touch(ByteRange range, uint64_t last_use);
  // Saves the uses, which otherwise reach the map with its next change.
  void SaveUses();
  // From now on these ranges, which are in order, are never dropped, and all else may be.
  void FixOnly(std::span<const ByteRange> ranges);
  // Frees the room of these pieces.
  void Drop(std::span<const uint64_t> offsets);

  // Copies its pieces into the same file in another folder, and is then removed.
  void MoveInto(PartialFile& other);
  // Gives it its name.
  void Finish();
  void Remove();

 private:
  std::filesystem::path map_path() const;
  void SaveMap() const;

  RemoteFile remote_;
  std::filesystem::path path_;
  Pieces pieces_;
  bool touched_ = false;
  std::unique_ptr<OutputFile> data_;
};

// Of the pieces that may be dropped, drops those unused for longest until the others have at most
// `most_bytes`. Returns what they have.
uint64_t DropOldest(std::span<PartialFile* const> files, uint64_t most_bytes);

}  // namespace sluice::hub
