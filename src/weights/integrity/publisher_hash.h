// The hashes that a model's publisher gave for its files, as downloads leave them on the drive.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/digest.h"
#include "os/storage.h"
#include "weights/drives/reader.h"

namespace sluice {

struct PublisherHash {
  // Hexadecimal, in lower case. The Hub gives a SHA-256 for a large file, and git's SHA-1 for a
  // small one.
  std::string digits;
  std::filesystem::path found_in;

  bool is_sha256() const { return digits.size() == 64; }
};
using PublisherHashes = std::vector<PublisherHash>;

// Looks at the name of the file's blob in a Hugging Face cache, the records of `hf download
// --local-dir` and of `sluice pull`, and a SHA256SUMS beside it. These disagree where a newer
// download has left an older one's record behind, so a file is as published if it has any of them.
PublisherHashes FindPublisherHashes(Storage& storage, const std::filesystem::path& file,
                                    const Warner& warn);

// Hashes a file that it is given in order, with each kind of hash that occurs in `hashes`.
class PublisherDigest {
 public:
  PublisherDigest(PublisherHashes hashes, uint64_t file_bytes);

  void Add(std::span<const std::byte> bytes);
  // Returns the digits of the one of `hashes` that the file has, or an empty string if it has none.
  std::string Finish();

 private:
  PublisherHashes hashes_;
  std::optional<Digest> sha256_;
  std::optional<Digest> git_sha1_;
};

// Returns "FILE does not have the SHA-256 that is in LIST", without a full stop. `hashes` must not
// be empty.
std::string NotAsPublished(const std::filesystem::path& file, const PublisherHashes& hashes);

}  // namespace sluice
