#pragma once

#include <cstddef>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "drives/reader.h"
#include "io/storage.h"

namespace sluice {

struct PublisherHash {
  std::string sha256;  // In lower case.
  std::filesystem::path found_in;
};

// What a download left of a file's published SHA-256: the name of its blob in a Hugging Face cache,
// the record of `hf download --local-dir`, or a line of SHA256SUMS beside it.
std::optional<PublisherHash> FindPublisherHash(Storage& storage, const std::filesystem::path& file,
                                               const Warner& warn);

}  // namespace sluice
