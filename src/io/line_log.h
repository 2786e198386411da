#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "io/file_lock.h"

namespace sluice {

// A user's file of lines, to which one process at a time adds. A crash can only leave the last line
// unfinished. Failures throw kIo.
class LineLog {
 public:
  // Makes the file, but not its folder.
  explicit LineLog(const std::filesystem::path& path);

  // Each line has its line end, if the file does.
  void Read(const std::function<void(const std::string& line)>& visit) const;
  // Replaces each line by what `edit` gives: all of them, or after a crash none.
  void Rewrite(const std::function<std::string(const std::string& line)>& edit);
  // Returns once the drive has it.
  void Append(std::string_view line) const;

 private:
  void Lock(const std::filesystem::path& path);

  std::filesystem::path path_;
  // Those of replaced files too, which another process may have opened just before.
  std::vector<std::unique_ptr<FileLock>> locks_;
};

}  // namespace sluice
