// A batch's output file, which is also the record of what is done. It may hold the results of other
// batches too.
#pragma once

#include <filesystem>
#include <functional>
#include <string_view>

#include "os/line_log.h"
#include "serve/batch/result.h"

namespace sluice::batch {

// The file is read a piece at a time, in at most `room_bytes` of memory. Failed I/O throws kIo.
class AnswerFile {
 public:
  explicit AnswerFile(const std::filesystem::path& path) : log_(path) {}

  const std::filesystem::path& path() const { return log_.path(); }

  // Calls `visit` with each result and its line number. Throws kInput if the file holds anything
  // else, apart from blank lines and a last line that a crash cut short.
  void Read(uint64_t room_bytes, const std::function<void(const Result&, size_t number)>& visit);
  // Call it after Read and before Append. Removes the error lines that `is_stale` picks, and a last
  // line that was cut short. `is_stale` sees each error line, perhaps twice.
  void RemoveStale(uint64_t room_bytes, const std::function<bool(const Result&)>& is_stale);
  void Append(std::string_view lines) const { log_.Append(lines); }
  void Append(const LineLog::Pieces& line) const { log_.Append(line); }

 private:
  LineLog log_;
  bool has_errors_ = false;
  bool ragged_ = false;  // The last line is cut short, or lacks its line end.
};

}  // namespace sluice::batch
