// The files of a model's folder, and the signs that a download did not deliver them.
#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "os/storage.h"
#include "weights/safetensors/safetensors.h"

namespace sluice {

inline constexpr std::string_view kConfigFile = "config.json";
inline constexpr std::string_view kGenerationConfigFile = "generation_config.json";
inline constexpr std::string_view kIndexFile = "model.safetensors.index.json";
inline constexpr std::string_view kSingleShardFile = "model.safetensors";
// The folder within a model's where its drafter is looked for.
inline constexpr std::string_view kDrafterFolder = "dspark";
// `sluice pull` leaves this file, with the name, size and hash of each file that it fetches.
inline constexpr std::string_view kPullManifestFile = "sluice-pull.json";
inline constexpr uint64_t kMaxConfigBytes = 1'000'000;

// Splits `model`, which is a folder or several with colons between them. The one with config.json
// comes first in the result. Throws kCheckpoint if one of several does not exist.
std::vector<std::filesystem::path> ModelFolders(Storage& storage,
                                                const std::filesystem::path& model);

// Throws kUsage if `target`, which is to be written, lies within one of the model's folders.
void CheckOutsideModel(const std::filesystem::path& target, Storage& storage,
                       const std::filesystem::path& model, std::string_view remedy);

// Returns null if there is no such file. Throws kCheckpoint for a git-lfs pointer.
std::unique_ptr<File> OpenModelFile(Storage& storage, const std::filesystem::path& path);
// Opens `name` in the first of `folders` that has it, and otherwise works like the above.
std::unique_ptr<File> OpenModelFile(Storage& storage,
                                    std::span<const std::filesystem::path> folders,
                                    std::string_view name);

// Throws kCheckpoint if `shard` has the right length but was not written to its end. `entries` are
// its tensors, by offset.
void CheckFullyWritten(const File& shard, std::span<const HeaderEntry> entries);

}  // namespace sluice
