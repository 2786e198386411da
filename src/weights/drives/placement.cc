#include "weights/drives/placement.h"

#include <algorithm>
#include <array>
#include <utility>

#include <nlohmann/json.hpp>

#include "base/error.h"

namespace sluice {
namespace {

using nlohmann::json;

constexpr int kPlacementVersion = 1;
constexpr uint64_t kMaxPlacementBytes = 16'000'000;

// The keys of Placement's lists of folders. Only the first is required.
constexpr std::pair<const char*, std::vector<Placement::Folder> Placement::*> kFolderLists[] = {
    {"folders", &Placement::folders},
    {"away", &Placement::away},
    {"to_remove", &Placement::to_remove}};

// Returns nothing for a record of another version or with impossible values. Throws json::exception
// if a field is missing or has the wrong type.
std::optional<Placement> PlacementOf(const json& record) {
  if (record.at("version") != kPlacementVersion || !record.at("folders").is_array())
    return std::nullopt;
  Placement placement = {.planned = record.at("planned"),
                         .finished = record.at("finished"),
                         .advice = record.at("advice")};
  for (const auto& [key, list] : kFolderLists) {
    for (const json& entry : record.value(key, json::array())) {
      Placement::Folder folder = {.path = entry.at("path").get<std::string>(),
                                  .mount = entry.at("mount").get<std::string>()};
      if (entry.contains("limit_bytes")) folder.limit_bytes = entry["limit_bytes"].get<uint64_t>();
      for (const auto& [name, arcs] : entry.at("cuts").items()) {
        const auto numbers = arcs.get<std::array<uint32_t, 4>>();
        const Cut cut = {{numbers[0], numbers[1]}, {numbers[2], numbers[3]}};
        if (!cut.experts.valid() || !cut.spine.valid()) return std::nullopt;
        folder.cuts[name] = cut;
      }
      (placement.*list).push_back(std::move(folder));
    }
  }
  return placement;
}

json FolderJson(const Placement::Folder& folder) {
  json entry = {
      {"path", folder.path.string()}, {"mount", folder.mount.string()}, {"cuts", json::object()}};
  if (folder.limit_bytes) entry["limit_bytes"] = *folder.limit_bytes;
  for (const auto& [name, cut] : folder.cuts) {
    entry["cuts"][name] = {cut.experts.begin, cut.experts.length, cut.spine.begin,
                           cut.spine.length};
  }
  return entry;
}

}  // namespace

Cut Placement::Folder::CutOf(const Source& source) const {
  const auto cut = cuts.find(source.name);
  return cut == cuts.end() ? Cut() : cut->second;
}

bool Placement::Lists(const std::filesystem::path& path) const {
  return std::ranges::any_of(kFolderLists, [&](const auto& list) {
    return std::ranges::count(this->*list.second, path, &Folder::path) != 0;
  });
}

Placement LoadPlacement(Storage& storage, const StateDir& state) {
  const std::unique_ptr<File> file = storage.Open(state.placement_path());
  if (file == nullptr) return {};
  std::optional<Placement> placement;
  try {
    if (file->size() <= kMaxPlacementBytes) {
      placement = PlacementOf(json::parse(ReadWholeFile(*file, kMaxPlacementBytes)));
    }
  } catch (const json::exception&) {
    // `placement` stays empty, which is reported below.
  }
  if (!placement) {
    Fail(ErrorKind::kIo,
         "{} is damaged, or from a later version. Run `sluice place` with the shares' folders.",
         file->path().string());
  }
  return std::move(*placement);
}

void SavePlacement(Storage& storage, const StateDir& state, const Placement& placement) {
  json record = {{"version", kPlacementVersion},
                 {"planned", placement.planned},
                 {"finished", placement.finished},
                 {"advice", placement.advice},
                 {"folders", json::array()}};
  for (const auto& [key, list] : kFolderLists) {
    for (const Placement::Folder& folder : placement.*list)
      record[key].push_back(FolderJson(folder));
  }
  try {
    WriteWholeFile(storage, state.placement_path(), record.dump() + '\n');
  } catch (const json::type_error&) {
    Fail(ErrorKind::kUsage, "a folder's name is not UTF-8. Rename it, or choose another.");
  }
}

}  // namespace sluice
