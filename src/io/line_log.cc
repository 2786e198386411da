#include "io/line_log.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <fstream>

#include "base/error.h"
#include "io/paths.h"
#include "io/platform.h"
#include "io/storage.h"

namespace sluice {

LineLog::LineLog(const std::filesystem::path& path) : path_(Resolved(path)) {
  std::error_code ignored;
  if (std::filesystem::exists(path, ignored) && !std::filesystem::is_regular_file(path, ignored)) {
    Fail(ErrorKind::kIo, "{} is not a regular file, so it could not be read again. Name a file.",
         path.string());
  }
  if (!std::filesystem::is_directory(path_.parent_path(), ignored)) {
    Fail(ErrorKind::kIo, "cannot write {}: there is no such folder.", path.string());
  }
  Lock(path_);
}

void LineLog::Lock(const std::filesystem::path& path) {
  if (locks_.emplace_back(FileLock::TryToTake(path))) return;
  Fail(ErrorKind::kIo, "another process is writing {}. Wait for it, or name another file.",
       path_.string());
}

void LineLog::Read(const std::function<void(const std::string&)>& visit) const {
  std::ifstream file(path_, std::ios::binary);
  for (std::string line; std::getline(file, line);) visit(file.eof() ? line : line + '\n');
  if (!file.eof()) Fail(ErrorKind::kIo, "cannot read {}: {}.", path_.string(), ErrnoText(errno));
}

void LineLog::Rewrite(const std::function<std::string(const std::string&)>& edit) {
  const std::unique_ptr<StagedFile> file = SystemStorage().Stage(path_);
  const std::filesystem::path staged = std::filesystem::path(path_) += kStagedSuffix;
  std::error_code ignored;
  std::filesystem::permissions(staged, std::filesystem::status(path_, ignored).permissions(),
                               ignored);
  Lock(staged);
  uint64_t bytes = 0;
  Read([&](const std::string& line) {
    const std::string edited = edit(line);
    file->Write(bytes, std::as_bytes(std::span(edited)));
    bytes += edited.size();
  });
  file->Commit();
}

void LineLog::Append(std::string_view line) const {
  const int fd = open(path_.c_str(), O_WRONLY | O_APPEND | O_CLOEXEC);
  bool good = fd >= 0;
  while (good && !line.empty()) {
    const ssize_t wrote = write(fd, line.data(), line.size());
    if (wrote > 0) line.remove_prefix(static_cast<size_t>(wrote));
    good = wrote > 0 || errno == EINTR;
  }
  good = good && platform::Sync(fd);
  const int code = errno;
  if (fd >= 0) close(fd);
  if (!good) Fail(ErrorKind::kIo, "cannot write {}: {}.", path_.string(), ErrnoText(code));
}

}  // namespace sluice
