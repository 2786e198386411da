#include "weights/drives/record.h"

#include <bit>
#include <cstring>

#include "base/error.h"
#include "base/hash.h"

namespace sluice {
namespace {

static_assert(std::endian::native == std::endian::little);
// This is forty times the checksums of K3's largest file. A damaged count must not take all memory.
constexpr uint64_t kMaxRecordWords = 1 << 24;

uint64_t TagWord(std::string_view tag) {
  uint64_t word = 0;
  SLUICE_CHECK(tag.size() == sizeof(word));
  std::memcpy(&word, tag.data(), sizeof(word));
  return word;
}

}  // namespace

std::string EncodeRecord(std::string_view tag, std::span<const uint64_t> words) {
  std::vector<uint64_t> all = {TagWord(tag), words.size()};
  all.insert(all.end(), words.begin(), words.end());
  all.push_back(Checksum(std::as_bytes(words)));
  return {reinterpret_cast<const char*>(all.data()), all.size() * sizeof(uint64_t)};
}

std::optional<std::vector<uint64_t>> ReadRecord(const File& file, uint64_t offset,
                                                std::string_view tag) {
  const uint64_t room = offset > file.size() ? 0 : (file.size() - offset) / sizeof(uint64_t);
  uint64_t head[2];
  if (room < 3) return std::nullopt;
  file.Read(offset, std::as_writable_bytes(std::span(head)));
  if (head[0] != TagWord(tag) || head[1] > std::min(room - 3, kMaxRecordWords)) return std::nullopt;
  std::vector<uint64_t> words(head[1] + 1);
  file.Read(offset + sizeof(head), std::as_writable_bytes(std::span(words)));
  const uint64_t checksum = words.back();
  words.pop_back();
  if (checksum != Checksum(std::as_bytes(std::span(words)))) return std::nullopt;
  return words;
}

std::optional<std::vector<uint64_t>> TryReadRecord(Storage& storage,
                                                   const std::filesystem::path& path,
                                                   std::string_view tag) {
  try {
    const std::unique_ptr<File> file = storage.Open(path);
    return file ? ReadRecord(*file, 0, tag) : std::nullopt;
  } catch (const Error&) {
    return std::nullopt;
  }
}

}  // namespace sluice
