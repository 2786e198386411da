#include "weights/hub/page_checksums.h"

#include <algorithm>
#include <memory>

#include "base/check.h"
#include "base/hash.h"
#include "base/rounding.h"
#include "os/output_file.h"
#include "os/posix_writing.h"

namespace sluice::hub {
namespace {

constexpr size_t kSumBytes = sizeof(uint64_t);
// A server that ignores ranges sends a whole shard between two syncs. This bounds the memory.
constexpr size_t kMaxUnsavedSums = 1 << 16;

}  // namespace

PageChecksums::PageChecksums(std::filesystem::path path, const RemoteFile& remote)
    : path_(std::move(path)), file_bytes_(remote.bytes), salt_(TextChecksum(remote.hash)) {}

// The salt keeps another file's data and table from passing for this one's. The lowest bit is set
// because a hole in the table, which means that there is no checksum, reads as zero.
uint64_t PageChecksums::SumOf(std::span<const std::byte> page) const {
  return (Checksum(page) ^ salt_) | 1;
}

uint64_t PageChecksums::table_bytes() const {
  return DivideUp(file_bytes_, kPageBytes) * kSumBytes;
}

void PageChecksums::Add(uint64_t offset, std::span<const std::byte> bytes) {
  SLUICE_CHECK(offset + bytes.size() <= file_bytes_);
  const MutexLock lock(mutex_);
  while (!bytes.empty()) {
    const uint64_t page = offset / kPageBytes;
    const size_t before = offset % kPageBytes;
    const size_t page_bytes = std::min<uint64_t>(kPageBytes, file_bytes_ - page * kPageBytes);
    const std::span<const std::byte> part =
        bytes.first(std::min(bytes.size(), page_bytes - before));
    if (part.size() == page_bytes) {
      unsaved_.emplace_back(page, SumOf(part));
    } else {
      std::vector<std::byte>& begun = begun_[page];
      SLUICE_CHECK(before <= begun.size());
      begun.resize(before);  // A download that starts over sends the page's beginning again.
      begun.insert(begun.end(), part.begin(), part.end());
      if (begun.size() == page_bytes) {
        unsaved_.emplace_back(page, SumOf(begun));
        begun_.erase(page);
      }
    }
    offset += part.size();
    bytes = bytes.subspan(part.size());
  }
  if (unsaved_.size() > kMaxUnsavedSums) WriteUnsaved();
}

std::vector<ByteRange> PageChecksums::Check(uint64_t offset, std::span<const std::byte> bytes,
                                            IfAbsent if_absent) {
  SLUICE_CHECK(offset % kPageBytes == 0);
  const uint64_t first = offset / kPageBytes;
  std::vector<uint64_t> saved(DivideUp(bytes.size(), kPageBytes));
  // The table is opened for each use, since K3's 96 shards already hold many descriptors.
  if (const std::unique_ptr<File> table = SystemStorage().Open(path_);
      table != nullptr && table->size() == table_bytes())
    table->Read(first * kSumBytes, std::as_writable_bytes(std::span(saved)));

  std::vector<ByteRange> damaged;
  for (size_t i = 0; i < saved.size(); ++i) {
    const size_t at = i * kPageBytes, count = std::min(kPageBytes, bytes.size() - at);
    const uint64_t sum = SumOf(bytes.subspan(at, count));
    if (saved[i] == 0 && if_absent == IfAbsent::kAdopt) {
      const MutexLock lock(mutex_);
      unsaved_.emplace_back(first + i, sum);
    } else if (saved[i] != sum) {
      if (damaged.empty() || damaged.back().end() != offset + at) damaged.push_back({offset + at});
      damaged.back().bytes += count;
    }
  }
  return damaged;
}

void PageChecksums::WriteUnsaved() {
  std::vector<std::pair<uint64_t, uint64_t>> sums = std::exchange(unsaved_, {});
  if (sums.empty()) return;
  // Several connections add their pages in turns. Of two sums for one page, the later must win.
  std::ranges::stable_sort(sums, {}, &std::pair<uint64_t, uint64_t>::first);
  const OutputFile table(path_, table_bytes(), OutputFile::Existing::kKeep);
  for (auto next = sums.begin(); next != sums.end();) {
    const uint64_t first = next->first;
    std::vector<uint64_t> run;
    for (; next != sums.end() && next->first == first + run.size(); ++next)
      run.push_back(next->second);
    table.Write(first * kSumBytes, std::as_bytes(std::span(run)));
  }
}

void PageChecksums::Save() {
  const MutexLock lock(mutex_);
  WriteUnsaved();
}

void PageChecksums::Sync() {
  Save();
  OutputFile(path_, table_bytes(), OutputFile::Existing::kKeep).Sync();
}

void PageChecksums::Free(std::span<const ByteRange> ranges) {
  const OutputFile table(path_, table_bytes(), OutputFile::Existing::kKeep);
  for (const ByteRange& range : ranges) {
    const uint64_t begin = RoundUp(range.offset / kPageBytes * kSumBytes, kPageBytes),
                   end = RoundDown(range.end() / kPageBytes * kSumBytes, kPageBytes);
    if (begin < end) table.Punch({begin, end - begin});
  }
}

void PageChecksums::Remove() {
  const MutexLock lock(mutex_);
  begun_.clear();
  unsaved_.clear();
  posix::Remove(path_);
}

}  // namespace sluice::hub
