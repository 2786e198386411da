// A user's file of lines, such as the results of a batch, to which one process at a time appends. A
// crash can leave only the last line unfinished. Failures throw kIo.
#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <string_view>
#include <vector>

#include "os/file_lock.h"

namespace sluice {

class LineLog {
 public:
  // Locks the file, and makes it if need be, but not its folder. A read-only file is refused.
  explicit LineLog(const std::filesystem::path& path);

  const std::filesystem::path& path() const { return path_; }

  // Each call returns the next piece of one line, and an empty piece after the last. The line
  // includes its line end, if the file has one. A piece is valid until the next call.
  using Pieces = std::function<std::string_view()>;

  // Calls `visit` for each line. A line may be of any length, and need not be read to its end.
  void Read(const std::function<void(const Pieces& line)>& visit) const;
  // Removes the lines that `keep` rejects: all of them, or after a crash none. The last line gets a
  // line end if it has none.
  void Filter(const std::function<bool(const Pieces& line)>& keep);
  // Both forms of Append return once the line is on the drive.
  void Append(std::string_view line) const;
  void Append(const Pieces& line) const;

 private:
  std::filesystem::path path_;
  // The locks of files that Filter has replaced are kept too, since another process may have opened
  // such a file just before.
  std::vector<std::unique_ptr<FileLock>> locks_;
};

}  // namespace sluice
