#pragma once

#include <cstddef>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "tools/maintenance/options.h"
#include "weights/integrity/file_history.h"

// `sluice verify`: reads all of a model's files and all that is derived from them.
namespace sluice {

struct VerifyReport {
  struct Share {
    std::filesystem::path folder;
    size_t files = 0;
    size_t repaired = 0;
    std::string fault;  // Why some are still bad.
  };

  std::vector<Finding> originals;    // The shards, the vision tower's and the drafter's included.
  std::vector<Finding> small_files;  // The config, the tokenizer and the index.
  std::vector<Share> shares;
  bool packed_spine_removed = false;  // It was damaged. The next start writes it anew.
  std::string state_fault;            // Why the findings could not be recorded.

  bool sound() const;
};

// Compares the originals with their publisher's hashes or their records, then checks the shares and
// repairs them. With `accept_changes`, a file that differs from its record counts as a new one.
// Absent if stopped.
std::optional<VerifyReport> Verify(const std::filesystem::path& model, bool accept_changes,
                                   const MaintenanceOptions& options);

}  // namespace sluice
