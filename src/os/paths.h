// Helpers for comparing, listing and checking paths.
#pragma once

#include <algorithm>
#include <filesystem>
#include <vector>

#include "base/error.h"

namespace sluice {

// Returns the canonical spelling of `path`: absolute, with no links and no last slash. The path
// need not exist.
inline std::filesystem::path Resolved(const std::filesystem::path& path) {
  std::error_code error;
  const std::filesystem::path absolute = std::filesystem::absolute(path, error);
  std::filesystem::path resolved = std::filesystem::weakly_canonical(absolute, error);
  if (error) resolved = absolute.lexically_normal();
  return resolved.has_filename() ? resolved : resolved.parent_path();
}

// Whether `path` is `folder` or lies below it. Both must be resolved.
inline bool LiesWithin(const std::filesystem::path& path, const std::filesystem::path& folder) {
  return std::mismatch(folder.begin(), folder.end(), path.begin(), path.end()).first ==
         folder.end();
}

// Returns the paths in `folder`, sorted, or none if it is missing or cannot be read.
inline std::vector<std::filesystem::path> ListFolder(const std::filesystem::path& folder) {
  std::vector<std::filesystem::path> paths;
  std::error_code error;
  for (std::filesystem::directory_iterator at(folder, error), end; !error && at != end;
       at.increment(error))
    paths.push_back(at->path());
  std::ranges::sort(paths);
  return paths;
}

// Throws kInput unless the resolved `folder` is a folder, or could be made without making its
// parent.
inline void CheckFolderOrParent(const std::filesystem::path& folder) {
  std::error_code ignored;
  const bool exists = std::filesystem::exists(folder, ignored);
  if (std::filesystem::is_directory(exists ? folder : folder.parent_path(), ignored)) return;
  Fail(ErrorKind::kInput, "{} {}", folder.string(),
       exists ? "is not a folder."
              : "does not exist, nor the folder above it. Is its drive mounted?");
}

}  // namespace sluice
