// Parses and checks the headers of safetensors files. Such a file is a little-endian u64 n, then n
// bytes of JSON that list the tensors, and then their data.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <numeric>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "os/storage.h"
#include "weights/safetensors/tensor_ref.h"

namespace sluice {

inline constexpr size_t kHeaderLengthBytes = sizeof(uint64_t);
inline constexpr uint64_t kMaxHeaderBytes = 100'000'000;  // The format's own limit.

using Shape = std::vector<uint64_t>;

inline uint64_t Elements(std::span<const uint64_t> shape) {
  return std::accumulate(shape.begin(), shape.end(), uint64_t{1}, std::multiplies<>());
}

struct HeaderEntry {
  std::string name;
  std::string dtype;  // As the file spells it, so that unused tensors may have any type.
  Shape shape;
  ByteRange range;  // From the start of the file.
};

// The format's name for `dtype`.
std::string_view DTypeName(DType dtype);

// Parses `json`, the whole header of a file of `file_bytes`, and returns its tensors sorted by
// offset. They do not overlap, the last ends with the file, and each of a known type has the size
// of its shape. Otherwise it throws kCheckpoint, naming `source`.
std::vector<HeaderEntry> ParseSafetensorsHeader(std::string_view json, uint64_t file_bytes,
                                                const std::string& source);

// Reads the header of `file`, and parses it as ParseSafetensorsHeader does.
std::vector<HeaderEntry> ReadSafetensorsHeader(const File& file);

// Reads the header of each of `files` in turn, and passes it to `visit`. They share one parser's
// memory.
using HeaderVisitor = std::function<void(size_t file, std::vector<HeaderEntry> entries)>;
void ReadSafetensorsHeaders(std::span<const std::unique_ptr<File>> files,
                            const HeaderVisitor& visit);

}  // namespace sluice
