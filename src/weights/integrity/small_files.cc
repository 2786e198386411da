#include "weights/integrity/small_files.h"

#include <algorithm>

#include "os/paths.h"
#include "weights/integrity/scan.h"
#include "weights/safetensors/model_folder.h"

namespace sluice {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kSmallFileNames[] = {
    kConfigFile,      kGenerationConfigFile,   "preprocessor_config.json", "tiktoken.model",
    "tokenizer.json", "tokenizer_config.json", "chat_template.jinja",      "chat_template.json"};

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
  if (const std::string matched = digest.Finish(); !matched.empty()) {
    history.Accept(content, matched);
    return {path, Verdict::kPublished};
  }
  const auto accept = [&](Verdict verdict) {
    history.Accept(content, hashes.empty() ? "" : hashes.front().digits,
                   /*edited=*/!hashes.empty());
    return Finding{path, verdict};
  };

  const bool unchanged = earlier && earlier->record.content == content;
  // Without the user's word, an edit cannot be told from a bad copy of a published file.
  const bool may_lack_hash =
      hashes.empty() || (earlier && earlier->record.edited && IsSettled(earlier->record, hashes));
  if (unchanged && may_lack_hash) return accept(Verdict::kUnchanged);
  if (mode == CheckMode::kAcceptChanges) return accept(Verdict::kRecorded);
  const bool refused_before = history.WasRefused(content);
  if (!earlier && hashes.empty() && !refused_before) return accept(Verdict::kRecorded);

  const std::string difference =
      may_lack_hash ? path.string() + " differs from what it held when Sluice last read it"
                    : NotAsPublished(path, hashes);
  const bool edited = may_lack_hash && earlier && history.WrittenSince(earlier->record);
  if (mode == CheckMode::kOpen && edited && !refused_before) {
    if (history.IsHere(*earlier))
      warn(fmt::format("{}. It was edited, and is used as it is.", difference));
    return accept(Verdict::kRecorded);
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
