// Checks the files beside the weights that an answer depends on: the config and the tokenizer.
#pragma once

#include <filesystem>
#include <memory>
#include <vector>

#include "weights/integrity/file_history.h"
#include "weights/integrity/registry.h"

namespace sluice {

struct SmallFiles {
  std::vector<std::shared_ptr<const File>> files;  // The files, as opened for the check.
  std::vector<Finding> findings;  // One for each file, and for any that has gone missing.
};

// Whether CheckSmallFiles may check a file of this name.
bool IsCheckedSmallFile(std::string_view name);

// Forgets the small files that `folder` no longer has.
void ForgetMissingSmallFiles(Registry& registry, const std::filesystem::path& folder);

// Reads the small files that `folder` has, and compares each with its publisher's hash or its
// record. People edit these files, so in the mode kOpen one that was written later is used, with a
// warning. One that differs although nothing has written to it is damaged. Throws kIo.
SmallFiles CheckSmallFiles(Registry& registry, const std::filesystem::path& folder, CheckMode mode,
                           const Warner& warn);

}  // namespace sluice
