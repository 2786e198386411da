#pragma once

#include <cstddef>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "upkeep/work.h"

namespace sluice {

enum class Verdict {
  kPublished,  // It has the publisher's SHA-256.
  kUnchanged,  // No such hash was found, but it is as it was when its sums were recorded.
  kRecorded,   // There was nothing to compare it with.
  kDamaged,
};

struct VerifyReport {
  struct Original {
    std::filesystem::path path;
    Verdict verdict = Verdict::kRecorded;
    std::string fault;
  };
  struct Share {
    std::filesystem::path folder;
    size_t files = 0;
    size_t repaired = 0;
    std::string fault;  // Why some are still bad.
  };

  std::vector<Original> originals;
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
