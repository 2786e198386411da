// A Source is a file of weights as the reader sees it: the original, its chunks and their
// checksums, and its shares. A share is a partial copy on another drive, which adds that drive's
// bandwidth to the original's.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/hash.h"
#include "os/storage.h"
#include "weights/drives/chunks.h"
#include "weights/drives/share_map.h"

namespace sluice {

// A folder of share files, which counts as a drive of its own.
struct Share {
  std::filesystem::path folder;  // As the user named it.
  bool warned = false;           // Opening it gave a warning. A share gets one at most.
};

std::string ShareWarning(const std::filesystem::path& folder, std::string_view fault);

// The part of one source that one share holds.
struct ShareFile {
  std::shared_ptr<const Share> share;
  std::shared_ptr<const File> file;
  ShareMap map;
};

// A source must not change once reads of it have begun, since I/O threads use it.
struct Source {
  std::string name;  // Names the files that are derived from it. It is unique in a model.
  std::shared_ptr<const File> file;
  ChunkMap chunks;
  std::vector<uint64_t> sums;  // A checksum for each chunk, or none if reads are unchecked.
  std::vector<ShareFile> shares;
  // A hash of all of the file's bytes, or of its published hash if it is fetched on demand.
  uint64_t content = 0;

  // A hash of the file's size and of how it is cut into chunks.
  uint64_t layout() const;
  // Computes the checksum of one chunk, whose bytes start at `bytes`. What lies past the file's end
  // does not count.
  uint64_t SumOf(const Stripe& stripe, size_t chunk, const std::byte* bytes,
                 decltype(&Checksum) checksum = Checksum) const;
};

using Sources = std::vector<std::shared_ptr<Source>>;

// A source for a file whose tensors are read in no fixed groups, such as a vision tower's.
std::shared_ptr<Source> WholeFileSource(std::string name, std::shared_ptr<const File> file);

// The first page of a share's file, which ties it to the checksums that `source` must have.
std::string EncodeShareHeader(const Source& source, const Cut& cut);
// Absent if `file` is damaged, or is not a share of the very bytes that the checksums of `source`
// describe. Throws kIo.
std::optional<ShareMap> ReadShareHeader(const File& file, const Source& source);

}  // namespace sluice
