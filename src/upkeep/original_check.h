#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "upkeep/model_files.h"
#include "upkeep/scan.h"

namespace sluice {

enum class Verdict {
  kPublished,  // It has the publisher's SHA-256.
  kUnchanged,  // No such hash was compared, but it is as it was when its sums were recorded.
  kRecorded,   // There was nothing to compare it with.
  kDamaged,
};

struct Finding {
  std::filesystem::path path;
  Verdict verdict = Verdict::kRecorded;
  std::string fault;
};

struct CheckOptions {
  bool thorough = false;        // Compare with the publisher even if the recorded sums are current.
  bool accept_changes = false;  // A file that only differs from its recorded sums is a new one.
  ScanListener::OnChunk on_chunk = [](size_t, size_t, auto) {};
};

// Reads an original, compares it with all that is known of it, and records what it finds, in the
// state folder and in `source`. Absent if the work was stopped. Throws kIo.
std::optional<Finding> CheckOriginal(const ModelFiles& files, Source& source,
                                     const CheckOptions& options, Work& work);

}  // namespace sluice
