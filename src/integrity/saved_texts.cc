#include "integrity/saved_texts.h"

#include "io/output_file.h"
#include "io/paths.h"

namespace sluice {

uint64_t RemoveSavedTexts(const ModelState& state, SavedTexts which) {
  namespace fs = std::filesystem;
  std::vector<fs::path> paths = ListFolder(state.folder() / "prefixes");
  for (const fs::path& path : ListFolder(state.folder())) {
    if (path.filename().string().starts_with("batch-")) paths.push_back(path);
  }
  uint64_t freed = 0;
  for (const fs::path& path : paths) {
    std::error_code error;
    if (which == SavedTexts::kExpired && !HasExpired(fs::last_write_time(path, error))) continue;
    const uint64_t bytes = AllocatedBytes(path);
    if (fs::remove(path, error)) freed += bytes;
  }
  return freed;
}

}  // namespace sluice
