#include "batch/answer_file.h"

#include "base/error.h"
#include "batch/entry.h"

namespace sluice::batch {
namespace {

// A loss of power may leave zeros in place of any part of it.
bool IsCutShort(std::string_view line) {
  const size_t zero = line.find('\0');
  if (zero == std::string_view::npos && line.ends_with('\n')) return false;
  return kResultStart.starts_with(line.substr(0, std::min(zero, kResultStart.size())));
}

}  // namespace

AnswerFile::AnswerFile(const std::filesystem::path& path) : log_(path) {
  size_t number = 0, cut_number = 0;
  log_.Read([&](const std::string& line) {
    ++number;
    ragged_ |= !line.ends_with('\n');
    if (line.find_first_not_of(" \t\r\n") == std::string::npos) return;
    const std::optional<Result> result = ReadResult(line);
    if (cut_number != 0 || (!result && !IsCutShort(line))) {
      Fail(ErrorKind::kInput,
           "{}, line {} is not a batch's result, so nothing is added to that file. Name a new one.",
           path.string(), cut_number != 0 ? cut_number : number);
    }
    if (!result) {
      cut_number = number;
      ragged_ = true;
    } else if (result->answered_id) {
      answered_.emplace(*result->answered_id, result->key);
    } else {
      faults_.insert(line);
    }
  });
}

void AnswerFile::SetFaults(const std::vector<std::string>& lines) {
  std::string added;
  std::set<std::string> stale = faults_;
  for (const std::string& line : lines) {
    if (stale.erase(line) == 0) added += line;
  }
  if (ragged_ || !stale.empty()) {
    log_.Rewrite([&](const std::string& line) -> std::string {
      if (stale.contains(line) || !ReadResult(line)) return "";
      return line.ends_with('\n') ? line : line + '\n';
    });
  }
  if (!added.empty()) log_.Append(added);
}

}  // namespace sluice::batch
