#include "weights/drives/state_dir.h"

#include <cctype>

#include <fmt/format.h>

#include "base/environment.h"
#include "os/paths.h"

namespace sluice {

std::filesystem::path DefaultStateDir() {
  const std::filesystem::path cache = UserFolder("XDG_CACHE_HOME", ".cache");
  return cache.empty() ? cache : cache / "sluice";
}

std::string StateFolderName(const std::filesystem::path& model_folder, uint64_t key) {
  // Share folders get this name too, so it must suit any file system.
  std::string name = Resolved(model_folder).filename().string().substr(0, 40);
  for (char& c : name) {
    if (std::isalnum(static_cast<unsigned char>(c)) == 0 && c != '-') c = '_';
  }
  return fmt::format("{}-{:016x}", name, key);
}

}  // namespace sluice
