#include "integrity/small_files.h"

#include <algorithm>

#include "checkpoint/model_folder.h"
#include "integrity/scan.h"

namespace sluice {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kSmallFileNames[] = {
    kConfigFile,      kGenerationConfigFile,   "preprocessor_config.json", "tiktoken.model",
    "tokenizer.json", "tokenizer_config.json", "chat_template.jinja",      "chat_template.json"};

bool WrittenAfterDownload(const fs::path& file, const PublisherHashes& hashes) {
  return std::ranges::all_of(hashes, [&](const PublisherHash& hash) {
    std::error_code ignored;
    return fs::last_write_time(file, ignored) > fs::last_write_time(hash.found_in, ignored);
  });
}

Finding CheckSmallFile(Registry& registry, const std::shared_ptr<const File>& file, CheckMode mode,
                       const Warner& warn) {
  const fs::path& path = file->path();
  FileHistory history(registry, *file);
  const std::optional<FileHistory::Entry> earlier = history.Earlier();
  const PublisherHashes hashes = FindPublisherHashes(registry.storage(), path, warn);
  PublisherDigest digest(hashes, file->size());
  Work work;
  const uint64_t content =
      Scan({.file = file}, {.on_bytes = [&](auto part) { digest.Add(part); }}, work)->content;
  const auto accept = [&](Verdict verdict, const std::string& settled_hash) {
    history.Accept(content, settled_hash);
    return Finding{path, verdict};
  };
  if (const std::string matched = digest.Finish(); !matched.empty())
    return accept(Verdict::kPublished, matched);

  const bool unchanged = earlier && earlier->record.content == content;
  if (unchanged && IsSettled(earlier->record, hashes))
    return accept(Verdict::kUnchanged, earlier->record.settled_hash);
  if (mode == CheckMode::kAcceptChanges || (!earlier && hashes.empty()))
    return accept(Verdict::kRecorded, hashes.empty() ? "" : hashes.front().digits);

  const std::string difference =
      hashes.empty() ? path.string() + " differs from what it held when Sluice last read it"
                     : NotAsPublished(path, hashes);
  const bool edited = !earlier    ? WrittenAfterDownload(path, hashes)
                      : unchanged ? earlier->record.edited || WrittenAfterDownload(path, hashes)
                                  : history.WrittenSince(earlier->record);
  const bool refused_before = earlier && earlier->record.refused_content == content;
  if (mode == CheckMode::kOpen && edited && !refused_before) {
    if (!hashes.empty()) {
      warn(fmt::format(
          "{}. It was edited, and is used as it is. `sluice verify --accept-changes` ends this "
          "warning.",
          difference));
    } else if (history.IsHere(*earlier)) {
      warn(fmt::format("{}. It was edited, and is used as it is.", difference));
    }
    history.Accept(content, "", /*edited=*/true);
    return {path, Verdict::kRecorded};
  }
  if (earlier && !unchanged) history.Refuse(*earlier, content);
  return {path, Verdict::kDamaged, fmt::format("{}. {}", difference, kRestoreOrAccept)};
}

}  // namespace

SmallFiles CheckSmallFiles(Registry& registry, const fs::path& folder, CheckMode mode,
                           const Warner& warn) {
  std::vector<std::string_view> names(std::begin(kSmallFileNames), std::end(kSmallFileNames));
  // K3's index has 60 MB, and opening the model compares every entry of it with the shards anyway.
  if (mode != CheckMode::kOpen) names.push_back(kIndexFile);
  SmallFiles checked;
  for (const std::string_view name : names) {
    const std::shared_ptr<const File> file = OpenModelFile(registry.storage(), folder / name);
    if (file == nullptr) continue;
    checked.findings.push_back(CheckSmallFile(registry, file, mode, warn));
    checked.files.push_back(file);
  }
  return checked;
}

}  // namespace sluice
