#include "drives/state.h"

#include <cctype>
#include <cstdlib>

#include <fmt/format.h>

#include "base/environment.h"
#include "base/hash.h"
#include "io/paths.h"

namespace sluice {

std::filesystem::path DefaultStateDir() {
  const std::filesystem::path cache = UserFolder("XDG_CACHE_HOME", ".cache");
  return cache.empty() ? cache : cache / "sluice";
}

ModelState::ModelState(const std::filesystem::path& state_dir,
                       const std::filesystem::path& model_folder)
    : model_folder_(Resolved(model_folder)) {
  // The name is for people, and must suit any file system that a share may go to.
  std::string name = model_folder_.filename().string().substr(0, 40);
  for (char& c : name) {
    if (std::isalnum(static_cast<unsigned char>(c)) == 0 && c != '-') c = '_';
  }
  const uint64_t hash = TextChecksum(model_folder_.native());
  folder_ = Resolved(state_dir) / fmt::format("{}-{:016x}", name, hash);
}

}  // namespace sluice
