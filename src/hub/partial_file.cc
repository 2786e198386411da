#include "hub/partial_file.h"

#include <algorithm>

#include "base/error.h"
#include "base/hash.h"
#include "base/rounding.h"
#include "drives/record.h"
#include "io/pages.h"
#include "io/posix_writing.h"

namespace sluice::hub {
namespace {

constexpr std::string_view kRangesTag = "SLrang01";

// The first piece that ends after `offset`.
template <typename Pieces>
auto FirstAfter(Pieces& pieces, uint64_t offset) {
  auto piece = pieces.upper_bound(offset);
  if (piece != pieces.begin() && std::prev(piece)->first + std::prev(piece)->second.bytes > offset)
    --piece;
  return piece;
}

}  // namespace

PartialFile::PartialFile(const std::filesystem::path& folder, RemoteFile remote)
    : remote_(std::move(remote)), path_(folder / remote_.name) {
  const std::unique_ptr<File> map = SystemStorage().Open(map_path()),
                              data = SystemStorage().Open(data_path());
  if (!map || !data || data->size() != remote_.bytes) return;
  const std::optional<std::vector<uint64_t>> words = ReadRecord(*map, 0, kRangesTag);
  if (!words || words->size() % 3 != 1 || words->front() != TextChecksum(remote_.hash)) return;
  for (size_t at = 1; at < words->size(); at += 3)
    pieces_[(*words)[at]] = {(*words)[at + 1], (*words)[at + 2]};
}

std::filesystem::path PartialFile::data_path() const {
  return std::filesystem::path(path_) += kStagedSuffix;
}
std::filesystem::path PartialFile::map_path() const {
  return std::filesystem::path(path_) += ".ranges";
}

uint64_t PartialFile::held_bytes() const {
  uint64_t bytes = 0;
  for (const auto& [offset, piece] : pieces_) bytes += piece.bytes;
  return bytes;
}

std::vector<ByteRange> PartialFile::Missing(ByteRange range) const {
  std::vector<ByteRange> gaps;
  uint64_t at = range.offset;
  for (auto piece = FirstAfter(pieces_, at); piece != pieces_.end() && piece->first < range.end();
       ++piece) {
    if (piece->first > at) gaps.push_back({at, piece->first - at});
    at = piece->first + piece->second.bytes;
  }
  if (at < range.end()) gaps.push_back({at, range.end() - at});
  return gaps;
}

void PartialFile::Create() {
  if (data_) return;
  if (pieces_.empty()) Remove();
  data_ = std::make_unique<OutputFile>(data_path(), remote_.bytes, OutputFile::Existing::kKeep);
}

void PartialFile::SaveMap() const {
  std::vector<uint64_t> words = {TextChecksum(remote_.hash)};
  for (const auto& [offset, piece] : pieces_)
    words.insert(words.end(), {offset, piece.bytes, piece.last_use});
  WriteWholeFile(SystemStorage(), map_path(), EncodeRecord(kRangesTag, words));
}

void PartialFile::Record(ByteRange range, uint64_t last_use) {
  for (const ByteRange& gap : Missing(range)) pieces_[gap.offset] = {gap.bytes, last_use};
  SaveMap();
}

void PartialFile::Touch(ByteRange range, uint64_t last_use) {
  for (auto piece = FirstAfter(pieces_, range.offset);
       piece != pieces_.end() && piece->first < range.end(); ++piece) {
    if (piece->second.last_use == 0) continue;
    piece->second.last_use = last_use;
    touched_ = true;
  }
}

void PartialFile::SaveUses() {
  if (std::exchange(touched_, false)) SaveMap();
}

void PartialFile::FixOnly(std::span<const ByteRange> ranges) {
  Pieces pieces;
  auto range = ranges.begin();
  for (const auto& [offset, piece] : pieces_) {
    for (uint64_t at = offset, end = 0; at < offset + piece.bytes; at = end) {
      while (range != ranges.end() && range->end() <= at) ++range;
      const bool fixed = range != ranges.end() && range->offset <= at;
      end = std::min(offset + piece.bytes, range == ranges.end() ? UINT64_MAX
                                           : fixed               ? range->end()
                                                                 : range->offset);
      pieces[at] = {end - at, fixed ? 0 : std::max<uint64_t>(piece.last_use, 1)};
    }
  }
  pieces_ = std::move(pieces);
  SaveMap();
}

void PartialFile::MoveInto(PartialFile& other) {
  other.Remove();
  other.Create();
  const std::unique_ptr<File> data = SystemStorage().Open(data_path());
  const Pages buffer(8 << 20);
  for (const auto& [offset, piece] : pieces_) {
    for (uint64_t done = 0; done < piece.bytes; done += buffer.size()) {
      const size_t count = std::min<uint64_t>(buffer.size(), piece.bytes - done);
      data->ReadPages(offset + done, {buffer.data(), RoundUp(count, kPageBytes)});
      other.Write(offset + done, {buffer.data(), count});
    }
  }
  other.Sync();
  other.pieces_ = pieces_;
  other.SaveMap();
  Remove();
}

void PartialFile::Drop(std::span<const uint64_t> offsets) {
  Create();
  std::vector<ByteRange> holes;
  for (const uint64_t offset : offsets)
    holes.push_back({offset, pieces_.extract(offset).mapped().bytes});
  SaveMap();
  for (const ByteRange& hole : holes) data_->Punch(hole);
}

void PartialFile::Finish() {
  data_.reset();
  posix::Rename(data_path(), path_);
  Remove();
}

void PartialFile::Remove() {
  data_.reset();
  pieces_.clear();
  posix::Remove(map_path());
  posix::Remove(map_path() += kStagedSuffix);
  posix::Remove(data_path());
}

uint64_t DropOldest(std::span<PartialFile* const> files, uint64_t most_bytes) {
  std::vector<std::tuple<uint64_t, PartialFile*, uint64_t, uint64_t>> pieces;
  uint64_t bytes = 0;
  for (PartialFile* file : files) {
    for (const auto& [offset, piece] : file->pieces()) {
      if (piece.last_use == 0) continue;
      pieces.emplace_back(piece.last_use, file, offset, piece.bytes);
      bytes += piece.bytes;
    }
  }
  std::ranges::sort(pieces);
  std::map<PartialFile*, std::vector<uint64_t>> dropped;
  for (const auto& [last_use, file, offset, size] : pieces) {
    if (bytes <= most_bytes) break;
    dropped[file].push_back(offset);
    bytes -= size;
  }
  for (const auto& [file, offsets] : dropped) file->Drop(offsets);
  return bytes;
}

}  // namespace sluice::hub
