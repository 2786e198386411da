// The half of SystemStorage that writes. Stage, Remove and SpaceAt do what the methods of Storage
// with those names do. Failures throw kIo.
#pragma once

#include "os/storage.h"

namespace sluice::posix {

std::unique_ptr<StagedFile> Stage(const std::filesystem::path& path);
// Returns once the new name is on the drive.
void Rename(const std::filesystem::path& from, const std::filesystem::path& to);
void Remove(const std::filesystem::path& path);
Space SpaceAt(const std::filesystem::path& path);

// Makes `folder`, and any missing folders above it.
void MakeFolders(const std::filesystem::path& folder);

}  // namespace sluice::posix
