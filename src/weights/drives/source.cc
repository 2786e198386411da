#include "weights/drives/source.h"

#include <algorithm>

#include <fmt/format.h>

#include "base/hash.h"
#include "base/rounding.h"
#include "weights/drives/record.h"

namespace sluice {
namespace {

constexpr std::string_view kShareTag = "SLshar01";

uint64_t ContentsOf(const Source& source) {
  return Scramble(source.layout() ^ Checksum(std::as_bytes(std::span(source.sums))));
}

}  // namespace

std::string ShareWarning(const std::filesystem::path& folder, std::string_view fault) {
  return fmt::format(
      "the share in {} has failed: {} Other copies are read instead, so only speed suffers. "
      "`sluice verify` repairs it; `sluice place` does without a drive that is gone.",
      folder.string(), fault);
}

uint64_t Source::layout() const { return Scramble(chunks.Fingerprint() ^ file->size()); }

uint64_t Source::SumOf(const Stripe& stripe, size_t chunk, const std::byte* bytes,
                       decltype(&Checksum) checksum) const {
  const ByteRange pages = stripe.PagesOf(chunk, 1);
  return checksum({bytes, std::min(pages.bytes, file->size() - pages.offset)});
}

std::shared_ptr<Source> WholeFileSource(std::string name, std::shared_ptr<const File> file) {
  const Region whole = {{0, RoundUp(file->size(), kPageBytes)}, Use::kLookup};
  return std::make_shared<Source>(Source{std::move(name), std::move(file), ChunkMap({whole})});
}

std::string EncodeShareHeader(const Source& source, const Cut& cut) {
  const uint64_t words[] = {ContentsOf(source), cut.experts.begin, cut.experts.length,
                            cut.spine.begin, cut.spine.length};
  std::string page = EncodeRecord(kShareTag, words);
  page.resize(kPageBytes);
  return page;
}

std::optional<ShareMap> ReadShareHeader(const File& file, const Source& source) {
  const std::optional<std::vector<uint64_t>> words = ReadRecord(file, 0, kShareTag);
  if (!words || words->size() != 5 || words->front() != ContentsOf(source)) return std::nullopt;
  const auto word = [&](size_t i) { return static_cast<uint32_t>((*words)[i]); };
  const Cut cut = {{word(1), word(2)}, {word(3), word(4)}};
  if (!cut.experts.valid() || !cut.spine.valid()) return std::nullopt;
  ShareMap map(source.chunks, cut);
  if (map.file_bytes() != file.size()) return std::nullopt;
  return map;
}

}  // namespace sluice
