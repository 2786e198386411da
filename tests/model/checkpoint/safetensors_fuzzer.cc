// Input: two bytes for the length of the data, then a header's JSON.

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "base/error.h"
#include "weights/safetensors/safetensors.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace sluice;
  if (size < 2) return 0;
  const std::string_view json(reinterpret_cast<const char*>(data) + 2, size - 2);
  uint64_t end = kHeaderLengthBytes + json.size();
  const uint64_t file_bytes = end + data[0] + 256 * data[1];
  try {
    for (const HeaderEntry& entry : ParseSafetensorsHeader(json, file_bytes, "fuzz")) {
      SLUICE_CHECK(entry.range.offset >= end && entry.range.offset <= file_bytes);
      SLUICE_CHECK(entry.range.bytes <= file_bytes - entry.range.offset);
      end = entry.range.end();
    }
    SLUICE_CHECK(end == file_bytes);
  } catch (const Error& error) {
    SLUICE_CHECK(error.kind() == ErrorKind::kCheckpoint);
  }
  return 0;
}
