#include "integrity/small_files.h"

#include <algorithm>

#include "checkpoint/model_folder.h"
#include "integrity/scan.h"
#include "io/paths.h"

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
  const bool refused_before = history.WasRefused(content);
  if (mode == CheckMode::kAcceptChanges || (!earlier && hashes.empty() && !refused_before))
    return accept(Verdict::kRecorded, hashes.empty() ? "" : hashes.front().digits);

  const std::string difference =
      hashes.empty() ? path.string() + " differs from what it held when Sluice last read it"
                     : NotAsPublished(path, hashes);
  const bool edited = !earlier    ? !hashes.empty() && WrittenAfterDownload(path, hashes)
                      : unchanged ? earlier->record.edited || WrittenAfterDownload(path, hashes)
                                  : history.WrittenSince(earlier->record);
  if (mode == CheckMode::kOpen && edited && !refused_before) {
    if (!hashes.empty()) {
      warn(difference +
           ". It was edited, and is used as it is. `sluice verify` with --accept-changes ends "
           "this warning.");
    } else if (history.IsHere(*earlier)) {
      warn(fmt::format("{}. It was edited, and is used as it is.", difference));
    }
    history.Accept(content, "", /*edited=*/true);
    return {path, Verdict::kRecorded};
  }
  if (!edited && !unchanged) history.Refuse(earlier, content);
  return {path, Verdict::kDamaged, fmt::format("{}. {}", difference, kRestoreOrAccept)};
}

// A model can run without some of these files, but then answers differently.
void NoteIfMissing(Registry& registry, const fs::path& folder, const std::string& name,
                   CheckMode mode, const Warner& warn, std::vector<Finding>& findings) {
  std::error_code ignored;
  if (!registry.Find(Resolved(folder), name) || !fs::exists(folder / kConfigFile, ignored)) return;
  const std::string text = (folder / name).string() + " was there, and is now missing.";
  if (mode == CheckMode::kVerify) {
    findings.push_back(
        {folder / name, Verdict::kDamaged, fmt::format("{} {}", text, kRestoreOrAccept)});
    return;
  }
  if (mode == CheckMode::kOpen) warn(text);
  registry.Forget(Resolved(folder), name);
}

}  // namespace

bool IsCheckedSmallFile(std::string_view name) {
  return name == kIndexFile || std::ranges::count(kSmallFileNames, name) != 0;
}

void ForgetMissingSmallFiles(Registry& registry, const fs::path& folder) {
  for (const auto& [name, record] : registry.Folder(Resolved(folder)).files) {
    std::error_code ignored;
    if (IsCheckedSmallFile(name) && !fs::exists(folder / name, ignored))
      registry.Forget(Resolved(folder), name);
  }
}

SmallFiles CheckSmallFiles(Registry& registry, const fs::path& folder, CheckMode mode,
                           const Warner& warn) {
  std::vector<std::string_view> names(std::begin(kSmallFileNames), std::end(kSmallFileNames));
  // K3's index has 60 MB, and opening the model compares every entry of it with the shards anyway.
  if (mode != CheckMode::kOpen) names.push_back(kIndexFile);
  SmallFiles checked;
  for (const std::string_view name : names) {
    const std::shared_ptr<const File> file = OpenModelFile(registry.storage(), folder / name);
    if (file == nullptr) {
      NoteIfMissing(registry, folder, std::string(name), mode, warn, checked.findings);
      continue;
    }
    checked.findings.push_back(CheckSmallFile(registry, file, mode, warn));
    checked.files.push_back(file);
  }
  return checked;
}

}  // namespace sluice
