#include "os/line_log.h"

#include <fcntl.h>
#include <sys/file.h>

#include <algorithm>
#include <fstream>

#include "os/output_file.h"
#include "os/platform.h"

namespace sluice {

LineLog::LineLog(const std::filesystem::path& path) : path_(WriteTarget(path)) {
  std::error_code ignored;
  if (std::filesystem::exists(path, ignored) && !std::filesystem::is_regular_file(path, ignored)) {
    Fail(ErrorKind::kIo, "{} is not a regular file, so it could not be read again. Name a file.",
         path.string());
  }
  if (!std::filesystem::is_directory(path_.parent_path(), ignored)) {
    Fail(ErrorKind::kIo, "cannot write {}: there is no such folder.", path.string());
  }
  RefuseReadOnly(path_);
  if (locks_.emplace_back(FileLock::TryToTake(path_))) return;
  Fail(ErrorKind::kIo, "another process is writing {}. Wait for it, or name another file.",
       path_.string());
}

void LineLog::Read(const std::function<void(const Pieces&)>& visit) const {
  std::ifstream file(path_, std::ios::binary);
  std::string block(size_t{1} << 16, '\0');
  std::string_view rest;
  const auto has_more = [&] {
    if (!rest.empty()) return true;
    file.read(block.data(), std::ssize(block));
    if (!file && !file.eof())
      Fail(ErrorKind::kIo, "cannot read {}: {}.", path_.string(), ErrnoText(errno));
    rest = {block.data(), static_cast<size_t>(file.gcount())};
    return !rest.empty();
  };
  while (has_more()) {
    bool ended = false;
    const Pieces line = [&]() -> std::string_view {
      if (ended || !has_more()) return {};
      const std::string_view piece = rest.substr(0, std::min(rest.find('\n'), rest.size() - 1) + 1);
      rest.remove_prefix(piece.size());
      ended = piece.ends_with('\n');
      return piece;
    };
    visit(line);
    while (!line().empty()) {
    }
  }
}

void LineLog::Filter(const std::function<bool(const Pieces&)>& keep) {
  ReplacementFile file(path_);
  // The new file is locked before it has the name, so that no other process gets in between.
  const int lock = fcntl(file.fd(), F_DUPFD_CLOEXEC, 0);
  locks_.push_back(std::make_unique<FileLock>(lock));
  flock(lock, LOCK_EX | LOCK_NB);
  uint64_t kept_bytes = 0;
  Read([&](const Pieces& line) {
    // Each line is copied as it is read. The next one overwrites it if it is not kept.
    uint64_t end = kept_bytes;
    bool has_line_end = false;
    const Pieces copying = [&] {
      const std::string_view piece = line();
      file.Write(end, piece);
      end += piece.size();
      has_line_end |= piece.ends_with('\n');
      return piece;
    };
    if (!keep(copying)) return;
    while (!copying().empty()) {
    }
    if (!has_line_end) file.Write(end++, "\n");
    kept_bytes = end;
  });
  if (ftruncate(file.fd(), static_cast<off_t>(kept_bytes)) != 0) FailToWrite(path_.native(), errno);
  file.Commit();
}

void LineLog::Append(std::string_view line) const {
  Append([&] { return std::exchange(line, {}); });
}

void LineLog::Append(const Pieces& line) const {
  const Descriptor file(open(path_.c_str(), O_WRONLY | O_APPEND | O_CLOEXEC));
  bool good = file.is_open();
  for (std::string_view piece; good && !(piece = line()).empty();) good = file.WriteAll(piece);
  if (!good || !platform::Sync(file.get())) FailToWrite(path_.native(), errno);
}

}  // namespace sluice
