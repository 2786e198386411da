#include "model/oracle/golden.h"

#include <span>

#include "base/error.h"

namespace sluice::test {

Golden::Golden(const std::filesystem::path& folder)
    : file_(SystemStorage().Open(folder / "expected.safetensors")) {
  if (file_ == nullptr) Fail(ErrorKind::kIo, "{} has no expected.safetensors", folder.string());
  entries_ = ReadSafetensorsHeader(*file_);
}

const HeaderEntry& Golden::Find(std::string_view key) const {
  for (const HeaderEntry& entry : entries_) {
    if (entry.name == key) return entry;
  }
  Fail(ErrorKind::kInput, "{} has no {}", file_->path().string(), key);
}

template <typename T>
std::vector<T> Golden::Read(std::string_view key, std::string_view dtype) const {
  const HeaderEntry& entry = Find(key);
  if (entry.dtype != dtype) Fail(ErrorKind::kInput, "{} is {}, not {}", key, entry.dtype, dtype);
  std::vector<T> values(entry.range.bytes / sizeof(T));
  file_->Read(entry.range.offset, std::as_writable_bytes(std::span(values)));
  return values;
}

std::vector<float> Golden::Floats(std::string_view key) const { return Read<float>(key, "F32"); }

std::vector<int32_t> Golden::Ints(std::string_view key) const { return Read<int32_t>(key, "I32"); }

}  // namespace sluice::test
