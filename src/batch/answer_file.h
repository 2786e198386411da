#pragma once

#include <filesystem>
#include <map>
#include <set>
#include <string>
#include <string_view>

#include "io/line_log.h"

namespace sluice::batch {

// A batch's output, which is also the record of what is done. Failures throw kIo.
class AnswerFile {
 public:
  // Throws kInput, and changes nothing, if the file holds anything but results.
  explicit AnswerFile(const std::filesystem::path& path);

  // The keys of the earlier runs' answers, by custom_id.
  const std::map<std::string, std::string>& answered() const { return answered_; }

  // Call it before Append. Leaves these error lines and no others, and no line that is cut short.
  void SetFaults(const std::vector<std::string>& lines);
  void Append(std::string_view line) const { log_.Append(line); }

 private:
  LineLog log_;
  std::map<std::string, std::string> answered_;
  std::set<std::string> faults_;
  bool ragged_ = false;
};

}  // namespace sluice::batch
