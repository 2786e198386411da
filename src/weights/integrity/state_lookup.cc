#include "weights/integrity/state_lookup.h"

#include <algorithm>
#include <map>

#include "base/hash.h"
#include "os/paths.h"
#include "weights/drives/record.h"
#include "weights/integrity/file_history.h"
#include "weights/integrity/saved_prefixes.h"
#include "weights/integrity/version_1.h"

namespace sluice {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kWeightsTag = "SLwght01";

bool Exists(const StateDir& state) {
  std::error_code ignored;
  return fs::is_directory(state.folder(), ignored);
}

// Whether `state` is a folder of format version 1 that no weights have adopted yet.
bool IsUnadopted(Storage& storage, const StateDir& state) {
  return Exists(state) && !WeightsOf(storage, state);
}

std::optional<StateDir> RecordedState(Registry& registry, const fs::path& folder) {
  const std::string name = registry.Folder(folder).state_name;
  const StateDir state(registry.state_dir() / name);
  return !name.empty() && Exists(state) ? std::optional(state) : std::nullopt;
}

// The folders that are recorded to use `state`, and where each is now.
std::map<fs::path, Presence> UsersOf(Registry& registry, const StateDir& state) {
  std::map<fs::path, Presence> users;
  for (const auto& [folder, record] : registry.AllFolders()) {
    if (record.state_name == state.folder().filename())
      users[folder] = PresenceOf(registry.storage(), folder, record);
  }
  return users;
}

bool IsUsedByOthers(Registry& registry, const StateDir& state, const fs::path& folder) {
  return std::ranges::any_of(UsersOf(registry, state), [&](const auto& user) {
    return user.first != folder && user.second != Presence::kGone;
  });
}

bool HasVersion1SumsOf(Storage& storage, const StateDir& state, const Sources& shards) {
  return std::ranges::all_of(shards, [&](const std::shared_ptr<Source>& shard) {
    const std::optional<Version1Sums> recorded = ReadVersion1Sums(storage, state, *shard);
    return recorded && recorded->sums == shard->sums;
  });
}

// Chooses the state folder for `shards`. `vacated` is that of the weights which these have
// replaced, if nothing else uses it.
StateDir ChooseState(Registry& registry, const fs::path& folder, const Sources& shards,
                     const std::optional<StateDir>& vacated) {
  Storage& storage = registry.storage();
  const uint64_t weights = WeightsId(shards);
  const auto has_shares = [](const StateDir& state) {
    std::error_code ignored;
    return fs::exists(state.placement_path(), ignored);
  };
  // The candidates are listed in the order of preference.
  std::vector<StateDir> candidates;
  const std::vector<StateDir> all = ListStates(registry);
  for (const StateDir& state : all) {
    if (WeightsOf(storage, state) == weights) candidates.push_back(state);
  }
  for (const StateDir& state : all) {
    if (IsUnadopted(storage, state) && HasVersion1SumsOf(storage, state, shards))
      candidates.push_back(state);
  }
  if (const StateDir own = Version1State(registry.state_dir(), folder); IsUnadopted(storage, own))
    candidates.push_back(own);
  // Shares take hours to write, so a folder that has some goes first.
  std::stable_partition(candidates.begin(), candidates.end(), has_shares);
  if (!candidates.empty()) return candidates.front();
  if (vacated) return *vacated;
  // The usual name may belong to a folder that other weights have taken over.
  for (uint64_t key = weights;; key = Scramble(key)) {
    StateDir fresh(registry.state_dir() / StateFolderName(folder, key));
    if (!WeightsOf(storage, fresh)) return fresh;
  }
}

// Whether `moved` is the record that `record` was made from before the files left their folder.
bool HasMoved(const FolderRecord& moved, const FolderRecord& record) {
  return std::ranges::all_of(moved.files, [&](const auto& file) {
    const auto now = record.files.find(file.first);
    return !file.first.ends_with(".safetensors") ||
           (now != record.files.end() && now->second.stamp == file.second.stamp);
  });
}

}  // namespace

uint64_t WeightsId(const Sources& sources) {
  uint64_t id = 0;
  for (const std::shared_ptr<Source>& source : sources) id = Scramble(id ^ source->content);
  return id;
}

std::optional<uint64_t> WeightsOf(Storage& storage, const StateDir& state) {
  const auto words = TryReadRecord(storage, state.weights_path(), kWeightsTag);
  return words && words->size() == 1 ? std::optional(words->front()) : std::nullopt;
}

std::vector<StateDir> ListStates(const Registry& registry) {
  std::vector<StateDir> states;
  for (const fs::path& path : ListFolder(registry.state_dir())) {
    const std::string name = path.filename().string();
    const size_t dash = name.find_last_not_of("0123456789abcdef");
    if (dash != std::string::npos && name[dash] == '-' && name.size() - dash == 17 &&
        Exists(StateDir(path)))
      states.emplace_back(path);
  }
  return states;
}

std::vector<StateDir> Version1StatesFor(const Registry& registry, const fs::path& model_folder) {
  if (registry.state_dir().empty()) return {};
  std::vector<StateDir> states = {Version1State(registry.state_dir(), model_folder)};
  for (const StateDir& state : ListStates(registry)) {
    if (WeightsOf(registry.storage(), state)) continue;
    const std::optional<fs::path> owner = Version1Owner(registry.storage(), state);
    std::error_code ignored;
    if (!owner || !fs::exists(*owner, ignored)) states.push_back(state);
  }
  return states;
}

void RemoveUselessPrefixes(const Registry& registry) {
  // Prefixes in a folder of version 1 were computed from weights that nothing had checked.
  for (const StateDir& state : ListStates(registry)) {
    RemoveSavedPrefixes(state, WeightsOf(registry.storage(), state) ? SavedPrefixFiles::kExpired
                                                                    : SavedPrefixFiles::kAll);
  }
}

StateDir ClaimState(Registry& registry, const fs::path& model_folder, const Sources& shards) {
  Storage& storage = registry.storage();
  const fs::path folder = Resolved(model_folder);
  const uint64_t weights = WeightsId(shards);
  std::optional<StateDir> before = RecordedState(registry, folder);
  if (before && WeightsOf(storage, *before) == weights) {
    // The file's time says when the folder was last used.
    std::error_code ignored;
    fs::last_write_time(before->weights_path(), fs::file_time_type::clock::now(), ignored);
    return *before;
  }

  if (before && IsUsedByOthers(registry, *before, folder)) before.reset();
  if (before) RemoveSavedPrefixes(*before);
  StateDir state = ChooseState(registry, folder, shards, before);
  if (WeightsOf(storage, state) != weights) {
    registry.Write([&] {
      WriteWholeFile(storage, state.weights_path(), EncodeRecord(kWeightsTag, {&weights, 1}));
    });
  }
  // A drive that is mounted at a new path must not count as away from its old one for ever.
  for (const auto& [user, presence] : UsersOf(registry, state)) {
    if (presence != Presence::kPresent && HasMoved(registry.Folder(user), registry.Folder(folder)))
      registry.Forget(user);
  }
  registry.SetStateName(folder, state.folder().filename());
  registry.Save();
  return state;
}

std::optional<StateDir> FindState(Registry& registry, const fs::path& model_folder) {
  const fs::path folder = Resolved(model_folder);
  for (const fs::path& path : ListFolder(folder)) {
    const std::unique_ptr<File> shard =
        path.extension() == ".safetensors" ? registry.storage().Open(path) : nullptr;
    const auto earlier = shard ? FileHistory(registry, *shard).Earlier() : std::nullopt;
    if (auto state = earlier ? RecordedState(registry, earlier->folder) : std::nullopt)
      return state;
  }
  if (std::optional<StateDir> state = RecordedState(registry, folder)) return state;
  const StateDir own = Version1State(registry.state_dir(), folder);
  return IsUnadopted(registry.storage(), own) ? std::optional(own) : std::nullopt;
}

bool IsInUse(Registry& registry, const StateDir& state) {
  if (WeightsOf(registry.storage(), state)) return IsUsedByOthers(registry, state, {});
  // Version 1 kept no mount point. The model may be on a drive that is away if the folder above it
  // is empty or missing, or if it lay where systems mount drives and remove their mount points.
  const std::optional<fs::path> owner = Version1Owner(registry.storage(), state);
  constexpr std::string_view kMountFolders[] = {"/Volumes", "/media", "/mnt", "/run/media"};
  std::error_code error;
  return !owner || fs::exists(*owner, error) || error || ListFolder(owner->parent_path()).empty() ||
         std::ranges::any_of(kMountFolders, [&](auto above) { return LiesWithin(*owner, above); });
}

}  // namespace sluice
