#include "weights/hub/partial_file.h"

#include <algorithm>
#include <tuple>
#include <utility>

#include "base/error.h"
#include "base/hash.h"
#include "base/rounding.h"
#include "os/pages.h"
#include "os/posix_writing.h"
#include "weights/drives/record.h"

namespace sluice::hub {
namespace {

// Version 1 lacks the fourth word of each piece, which says whether the piece has checksums.
constexpr std::string_view kRangesTag = "SLrang02", kFirstRangesTag = "SLrang01";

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
    : remote_(std::move(remote)),
      path_(folder / remote_.name),
      checksums_(std::make_unique<PageChecksums>(folder / (remote_.name + ".checksums"), remote_)) {
  const std::unique_ptr<File> map = SystemStorage().Open(map_path()),
                              data = SystemStorage().Open(data_path());
  if (!map || !data || data->size() != remote_.bytes) return;
  std::optional<std::vector<uint64_t>> words = ReadRecord(*map, 0, kRangesTag);
  const size_t piece_words = words ? 4 : 3;
  if (!words) words = ReadRecord(*map, 0, kFirstRangesTag);
  if (!words || words->size() % piece_words != 1 || words->front() != TextChecksum(remote_.hash))
    return;
  for (size_t at = 1; at < words->size(); at += piece_words) {
    const std::span<const uint64_t> piece = std::span(*words).subspan(at, piece_words);
    pieces_[piece[0]] = {piece[1], piece[2], piece_words == 4 && piece[3] != 0};
  }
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

std::vector<PartialFile::Extent> PartialFile::Held(ByteRange range) const {
  std::vector<Extent> held;
  for (auto piece = FirstAfter(pieces_, range.offset);
       piece != pieces_.end() && piece->first < range.end(); ++piece) {
    const uint64_t begin = std::max(piece->first, range.offset),
                   end = std::min(piece->first + piece->second.bytes, range.end());
    const bool has_checksums = piece->second.has_checksums;
    if (held.empty() || held.back().range.end() != begin ||
        held.back().has_checksums != has_checksums)
      held.push_back({{begin, 0}, has_checksums});
    held.back().range.bytes += end - begin;
  }
  return held;
}

std::vector<ByteRange> PartialFile::FindDamage(const Extent& extent,
                                               std::span<const std::byte> bytes) const {
  SLUICE_CHECK(bytes.size() == extent.range.bytes);
  using enum PageChecksums::IfAbsent;
  return checksums_->Check(extent.range.offset, bytes, extent.has_checksums ? kDamaged : kAdopt);
}

std::optional<std::vector<ByteRange>> PartialFile::Scan(
    const std::function<bool(uint64_t offset, std::span<const std::byte>)>& visit) const {
  std::vector<ByteRange> damaged;
  const std::unique_ptr<File> data = SystemStorage().Open(data_path());
  if (data == nullptr) Fail(ErrorKind::kIo, "{} was removed while in use.", data_path().string());
  const Pages buffer(8 << 20);
  for (const auto& [range, has_checksums] : Held({0, remote_.bytes})) {
    for (uint64_t at = range.offset; at < range.end(); at += buffer.size()) {
      const std::span bytes(buffer.data(), std::min<uint64_t>(buffer.size(), range.end() - at));
      data->ReadPages(at, {buffer.data(), RoundUp(bytes.size(), kPageBytes)});
      for (const ByteRange& run : FindDamage({{at, bytes.size()}, has_checksums}, bytes))
        damaged.push_back(run);
      SaveChecksums();
      if (!visit(at, bytes)) return std::nullopt;
    }
  }
  return damaged;
}

void PartialFile::KeepAllBut(std::span<const ByteRange> damaged) {
  for (auto& [offset, piece] : pieces_) piece.has_checksums = true;
  for (const ByteRange& run : damaged) {
    for (auto next = FirstAfter(pieces_, run.offset);
         next != pieces_.end() && next->first < run.end();) {
      const auto [offset, piece] = *next;
      next = pieces_.erase(next);
      const uint64_t end = offset + piece.bytes;
      if (offset < run.offset) pieces_[offset] = {run.offset - offset, piece.last_use};
      if (run.end() < end) pieces_[run.end()] = {end - run.end(), piece.last_use};
    }
  }
  SaveMap();
}

bool PartialFile::DropDamaged(const std::function<bool(uint64_t bytes)>& advance) {
  const std::optional<std::vector<ByteRange>> damaged =
      Scan([&](uint64_t, std::span<const std::byte> bytes) { return advance(bytes.size()); });
  if (!damaged) return false;
  const bool had_checksums =
      std::ranges::all_of(pieces_, [](const auto& each) { return each.second.has_checksums; });
  // A sound folder is not written to, so it may be read-only.
  if (damaged->empty() && had_checksums) return true;
  checksums_->Sync();
  KeepAllBut(*damaged);
  return true;
}

void PartialFile::Create() {
  if (data_) return;
  if (pieces_.empty()) Remove();
  data_ = std::make_unique<OutputFile>(data_path(), remote_.bytes, OutputFile::Existing::kKeep);
}

void PartialFile::Write(uint64_t offset, std::span<const std::byte> bytes) const {
  data_->Write(offset, bytes);
  checksums_->Add(offset, bytes);
}

void PartialFile::Sync() const {
  data_->Sync();
  checksums_->Sync();
}

void PartialFile::SaveMap() const {
  std::vector<uint64_t> words = {TextChecksum(remote_.hash)};
  for (const auto& [offset, piece] : pieces_)
    words.insert(words.end(), {offset, piece.bytes, piece.last_use, uint64_t{piece.has_checksums}});
  WriteWholeFile(SystemStorage(), map_path(), EncodeRecord(kRangesTag, words));
}

void PartialFile::Record(ByteRange range, uint64_t last_use) {
  SaveChecksums();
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
      pieces[at] = {end - at, fixed ? 0 : std::max<uint64_t>(piece.last_use, 1),
                    piece.has_checksums};
    }
  }
  pieces_ = std::move(pieces);
  SaveMap();
}

void PartialFile::MoveInto(PartialFile& other) {
  other.Remove();
  other.Create();
  const std::optional<std::vector<ByteRange>> damaged =
      Scan([&](uint64_t offset, std::span<const std::byte> bytes) {
        other.Write(offset, bytes);
        return true;
      });
  other.Sync();
  other.pieces_ = pieces_;
  other.KeepAllBut(*damaged);
  Remove();
}

void PartialFile::Drop(std::span<const uint64_t> offsets) {
  Create();
  std::vector<ByteRange> holes;
  for (const uint64_t offset : offsets)
    holes.push_back({offset, pieces_.extract(offset).mapped().bytes});
  SaveMap();
  for (const ByteRange& hole : holes) data_->Punch(hole);
  checksums_->Free(holes);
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
  checksums_->Remove();
}

uint64_t DropOldest(std::span<PartialFile* const> files, uint64_t max_bytes) {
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
    if (bytes <= max_bytes) break;
    dropped[file].push_back(offset);
    bytes -= size;
  }
  for (const auto& [file, offsets] : dropped) file->Drop(offsets);
  return bytes;
}

}  // namespace sluice::hub
