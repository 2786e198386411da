#include "weights/integrity/scan.h"

#include <algorithm>
#include <cstring>
#include <map>

#include "base/hash.h"
#include "base/rounding.h"
#include "os/file_status.h"
#include "os/pages.h"

namespace sluice {
namespace {

// Records on disk hold hashes of blocks of this size, so it must never change.
constexpr size_t kContentBlockBytes = size_t{1} << 20;
constexpr size_t kLargestChunkBytes = ChunkMap::kLargestStripeBytes / kStripeChunks;

// The whole blocks around a sparse file's data. Any chunk that has some data lies within one range.
std::vector<ByteRange> BlocksAroundData(const File& file) {
  std::vector<ByteRange> ranges;
  for (const ByteRange& data : DataRanges(file.path())) {
    const uint64_t begin = RoundDown(
        data.offset - std::min<uint64_t>(data.offset, kLargestChunkBytes), kContentBlockBytes);
    const uint64_t end = std::min<uint64_t>(
        RoundUp(data.end() + kLargestChunkBytes, kContentBlockBytes), file.size());
    if (ranges.empty() || ranges.back().end() < begin) ranges.push_back({begin});
    ranges.back().bytes = end - ranges.back().offset;
  }
  return ranges;
}

class Scanner {
 public:
  Scanner(const Source& source, const ScanOptions& options)
      : source_(source),
        file_(*source.file),
        options_(options),
        sums_(source.chunks.chunk_count()),
        block_sums_(DivideUp(file_.size(), kContentBlockBytes)),
        buffer_(kLargestChunkBytes +
                std::min<uint64_t>(kScanWindowBytes, RoundUp(file_.size(), kPageBytes))) {}

  // Gives every block and chunk the checksum that it has if it lies in a hole.
  void AssumeZeros() {
    const Pages zeros(kContentBlockBytes);
    std::map<uint64_t, uint64_t> known;
    const auto fill = [&](std::span<uint64_t> sums, uint64_t each_bytes, uint64_t all_bytes) {
      const auto sum_of = [&](uint64_t bytes) {
        const auto [sum, added] = known.try_emplace(bytes);
        return added ? sum->second = Checksum({zeros.data(), bytes}) : sum->second;
      };
      std::ranges::fill(sums, sum_of(each_bytes));
      sums.back() = sum_of(all_bytes - (sums.size() - 1) * each_bytes);
    };
    fill(block_sums_, kContentBlockBytes, file_.size());
    for (const Stripe& stripe : source_.chunks.stripes()) {
      fill(std::span(sums_).subspan(stripe.first_chunk, stripe.chunks()), stripe.chunk_bytes,
           std::min(stripe.pages.end(), file_.size()) - stripe.pages.offset);
    }
  }

  // Reads and hashes `range`, which must start at a block. Returns false if the work was stopped.
  bool Read(ByteRange range, Work& work) {
    for (uint64_t at = range.offset; at < range.end(); at += kScanWindowBytes) {
      if (work.stopped) return false;
      if (at > range.offset)
        std::memcpy(buffer_.data(), buffer_.data() + kScanWindowBytes, kLargestChunkBytes);
      const size_t bytes = std::min<uint64_t>(kScanWindowBytes, range.end() - at);
      const size_t whole = RoundUp(bytes, kPageBytes);
      file_.ReadPages(at, {window(), whole});
      std::fill(window() + bytes, window() + whole, std::byte{0});
      if (options_.on_bytes) options_.on_bytes({window(), bytes});
      for (size_t block = 0; block < bytes; block += kContentBlockBytes) {
        block_sums_[(at + block) / kContentBlockBytes] =
            Checksum({window() + block, std::min(kContentBlockBytes, bytes - block)});
      }
      HashChunksEndingIn({at, whole}, range.offset);
      work.done_bytes += bytes;
    }
    return true;
  }

  ScanResult Take() && {
    return {Checksum(std::as_bytes(std::span(block_sums_))), std::move(sums_)};
  }

 private:
  // The end of the previous window is kept in front of this one, since a chunk may begin there.
  std::byte* window() const { return buffer_.data() + kLargestChunkBytes; }

  // Hashes the chunks that end in `pages`, which are in the window. It skips those that begin
  // before `first_offset`, since nothing before that has been read.
  void HashChunksEndingIn(ByteRange pages, uint64_t first_offset) {
    const std::span<const Stripe> stripes = source_.chunks.stripes();
    for (size_t number = 0; number < stripes.size(); ++number) {
      const Stripe& stripe = stripes[number];
      if (stripe.pages.end() <= pages.offset || stripe.pages.offset >= pages.end()) continue;
      for (size_t chunk = 0; chunk < stripe.chunks(); ++chunk) {
        const ByteRange own = stripe.PagesOf(chunk, 1);
        if (own.end() <= pages.offset || own.end() > pages.end() || own.offset < first_offset)
          continue;
        const std::byte* bytes = window() + static_cast<ptrdiff_t>(own.offset - pages.offset);
        sums_[stripe.first_chunk + chunk] = source_.SumOf(stripe, chunk, bytes);
        if (options_.on_chunk) options_.on_chunk(number, chunk, {bytes, own.bytes});
      }
    }
  }

  const Source& source_;
  const File& file_;
  const ScanOptions& options_;
  std::vector<uint64_t> sums_;
  std::vector<uint64_t> block_sums_;
  Pages buffer_;
};

}  // namespace

std::optional<ScanResult> Scan(const Source& source, const ScanOptions& options, Work& work) {
  Scanner scanner(source, options);
  std::vector<ByteRange> ranges = {{0, source.file->size()}};
  if (options.skip_holes) {
    scanner.AssumeZeros();
    ranges = BlocksAroundData(*source.file);
  }
  for (const ByteRange& range : ranges) {
    if (!scanner.Read(range, work)) return std::nullopt;
  }
  return std::move(scanner).Take();
}

std::vector<ByteRange> DifferingChunks(const Source& source, std::span<const uint64_t> recorded,
                                       std::span<const uint64_t> found) {
  std::vector<ByteRange> chunks;
  if (recorded.empty()) return chunks;
  for (const Stripe& stripe : source.chunks.stripes()) {
    for (size_t chunk = 0; chunk < stripe.chunks(); ++chunk) {
      const size_t i = stripe.first_chunk + chunk;
      if (found[i] != recorded[i]) chunks.push_back(stripe.PagesOf(chunk, 1));
    }
  }
  std::ranges::sort(chunks, {}, &ByteRange::offset);
  return chunks;
}

}  // namespace sluice
