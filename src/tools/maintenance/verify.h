// `sluice verify`: reads and checks all of a model's files, and all that is derived from them.
#pragma once

#include <cstddef>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "tools/maintenance/model_files.h"
#include "weights/integrity/file_history.h"

namespace sluice {

struct VerifyReport {
  struct Share {
    std::filesystem::path folder;
    size_t files = 0;
    size_t repaired = 0;
    std::string fault;  // Why some of its files are still bad; empty if none is.
  };

  std::vector<Finding> originals;    // The shards, the vision tower's and the drafter's included.
  std::vector<Finding> small_files;  // The config, the tokenizer and the index.
  std::vector<Share> shares;
  // A damaged packed spine is removed, and the next start writes it anew.
  bool packed_spine_removed = false;
  std::string state_fault;  // Why the findings could not be recorded.

  // Whether no damage remains, and the findings were recorded.
  bool sound() const;
};

// Compares the originals with their publisher's hashes or their recorded checksums, then checks the
// shares and repairs them. With `accept_changes`, a file that differs from its record counts as a
// new one. Returns nothing if stopped.
std::optional<VerifyReport> Verify(const std::filesystem::path& model, bool accept_changes,
                                   const MaintenanceOptions& options);

}  // namespace sluice
