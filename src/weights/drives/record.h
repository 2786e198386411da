// The one binary format of Sluice's derived files: a record is 64-bit words, under a tag and a
// checksum. See docs/formats.md.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "os/storage.h"

namespace sluice {

// Returns the record's bytes. `tag` has eight characters, and ends with the format's version.
std::string EncodeRecord(std::string_view tag, std::span<const uint64_t> words);

// Returns the record's words, or nothing unless an intact record with that tag starts at `offset`.
// Throws kIo.
std::optional<std::vector<uint64_t>> ReadRecord(const File& file, uint64_t offset,
                                                std::string_view tag);
// The record at the start of the file at `path`. Absent also if that is missing or cannot be read.
std::optional<std::vector<uint64_t>> TryReadRecord(Storage& storage,
                                                   const std::filesystem::path& path,
                                                   std::string_view tag);

}  // namespace sluice
