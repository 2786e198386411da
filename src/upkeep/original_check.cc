#include "upkeep/original_check.h"

#include "base/digest.h"

namespace sluice {
namespace {

void RecordSums(const ModelFiles& files, Source& source, std::vector<uint64_t> sums) {
  if (source.sums == sums && source.checked_as_it_is()) return;
  source.sums = std::move(sums);
  source.checked_stamp = source.file->stamp();
  WriteWholeFile(files.storage, files.state.SumsPath(source), EncodeSums(source));
}

}  // namespace

std::optional<Finding> CheckOriginal(const ModelFiles& files, Source& source,
                                     const CheckOptions& options, Work& work) {
  const std::filesystem::path& path = source.file->path();
  const auto published = files.publisher_hashes.find(source.name);
  const bool hashing = published != files.publisher_hashes.end() &&
                       (options.thorough || source.sums.empty() || !source.checked_as_it_is());
  Digest hash;
  std::optional<std::vector<uint64_t>> sums = Scan(
      source, {[&](auto bytes) { hashing ? hash.Add(bytes) : void(); }, options.on_chunk}, work);
  if (!sums) return std::nullopt;

  const std::string difference = FirstDifference(source, *sums);
  if (hashing && hash.Finish() != published->second.sha256) {
    // Sums of a better past keep runs from the damage. With none, nothing of the file may be used.
    if (difference.empty()) RecordSums(files, source, {});
    return Finding{path, Verdict::kDamaged,
                   fmt::format("{} does not have the SHA-256 that is in {}{} Download it again.",
                               path.string(), published->second.found_in.string(),
                               difference.empty() ? "." : "; " + difference)};
  }
  if (!hashing && !difference.empty() && !options.accept_changes) {
    return Finding{
        path, Verdict::kDamaged,
        difference +
            " Download it again, or run `sluice verify --accept-changes` if you replaced it."};
  }
  const bool known = source.sums == *sums;
  // The packed spine carries its own.
  if (&source != files.packed_spine.get()) RecordSums(files, source, std::move(*sums));
  return Finding{path, hashing ? Verdict::kPublished
                       : known ? Verdict::kUnchanged
                               : Verdict::kRecorded};
}

}  // namespace sluice
