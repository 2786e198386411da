#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "os/storage.h"
#include "weights/drives/chunks.h"
#include "weights/drives/share_map.h"

namespace sluice {

// A folder of share files, which counts as a drive of its own.
struct Share {
  std::filesystem::path folder;  // As the user named it.
  bool warned = false;           // While it was opened. A share gets one warning at most.
};

std::string ShareWarning(const std::filesystem::path& folder, std::string_view fault);

struct ShareFile {
  std::shared_ptr<const Share> share;
  std::shared_ptr<const File> file;
  ShareMap map;
};

// A file of weights, with what is known of its bytes and where else they lie.
struct Source {
  std::string name;  // Of what is derived from it; unique in a model.
  std::shared_ptr<const File> file;
  ChunkMap chunks;
  std::vector<uint64_t> sums;  // One for each chunk, or none.
  std::vector<ShareFile> shares;
  // A hash of all of the file's bytes. For a file that is fetched on demand, of its published hash.
  uint64_t content = 0;

  // A hash of the file's size and of how it is cut into chunks.
  uint64_t layout() const;
  // Of one chunk, whose bytes start at `bytes`. What lies past the file's end does not count.
  uint64_t SumOf(const Stripe& stripe, size_t chunk, const std::byte* bytes) const;
};

using Sources = std::vector<std::shared_ptr<Source>>;

// A source for a file whose tensors are read in no fixed groups, such as a vision tower's.
std::shared_ptr<Source> WholeFileSource(std::string name, std::shared_ptr<const File> file);

// The first page of a share's file. `source` must have its sums, here and below.
std::string EncodeShareHeader(const Source& source, const Cut& cut);
// Absent if `file` is damaged, or no share of these very bytes. Throws kIo.
std::optional<ShareMap> ReadShareHeader(const File& file, const Source& source);

}  // namespace sluice
