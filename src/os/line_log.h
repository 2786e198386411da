#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <string_view>
#include <vector>

#include "os/file_lock.h"

namespace sluice {

// A user's file of lines, to which one process at a time adds. A crash can only leave the last line
// unfinished. Failures throw kIo.
class LineLog {
 public:
  // Makes the file, but not its folder. A read-only file is refused.
  explicit LineLog(const std::filesystem::path& path);

  const std::filesystem::path& path() const { return path_; }

  // Gives the next piece of one line, and after the last an empty one. The line has its line end,
  // if the file does. A piece is valid until the next call.
  using Pieces = std::function<std::string_view()>;

  // Visits each line. It may be of any length, and need not be read to its end.
  void Read(const std::function<void(const Pieces& line)>& visit) const;
  // Removes the lines that `keep` rejects: all of them, or after a crash none. The last line gets a
  // line end if it has none.
  void Filter(const std::function<bool(const Pieces& line)>& keep);
  // Returns once the drive has it.
  void Append(std::string_view line) const;
  void Append(const Pieces& line) const;

 private:
  std::filesystem::path path_;
  // Those of replaced files too, which another process may have opened just before.
  std::vector<std::unique_ptr<FileLock>> locks_;
};

}  // namespace sluice
