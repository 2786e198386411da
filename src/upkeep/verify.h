#pragma once

#include <cstddef>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "upkeep/original_check.h"
#include "upkeep/work.h"

namespace sluice {

struct VerifyReport {
  struct Share {
    std::filesystem::path folder;
    size_t files = 0;
    size_t repaired = 0;
    std::string fault;  // Why some are still bad.
  };

  std::vector<Finding> originals;
  std::vector<Share> shares;
  bool packed_spine_removed = false;  // It was damaged. The next start writes it anew.

  bool sound() const;
};

// Checks the originals and records their sums, then checks the shares and repairs them. With
// `accept_changes`, an original that only differs from its recorded sums counts as a new one.
// Absent if stopped.
std::optional<VerifyReport> Verify(const std::filesystem::path& model, bool accept_changes,
                                   const UpkeepOptions& options);

}  // namespace sluice
