#include "os/storage.h"

#ifdef __APPLE__
#include <sys/mount.h>
#endif

#include "base/error.h"
#include "base/units.h"

namespace sluice {
namespace {

// macOS mounts external drives so that every user counts as each file's owner, whatever its mode.
bool IgnoresOwners([[maybe_unused]] const std::filesystem::path& path) {
#ifdef __APPLE__
  struct statfs volume = {};
  return statfs(path.c_str(), &volume) != 0 || (volume.f_flags & MNT_IGNORE_OWNERSHIP) != 0;
#else
  return false;
#endif
}

}  // namespace

std::string ReadWholeFile(const File& file, uint64_t limit_bytes) {
  if (file.size() > limit_bytes) {
    Fail(ErrorKind::kCheckpoint,
         "{} has {}, but Sluice reads such a file only up to {}. Check that it is the right file.",
         file.path().string(), FormatSize(file.size()), FormatSize(limit_bytes));
  }
  std::string contents(file.size(), '\0');
  file.Read(0, std::as_writable_bytes(std::span(contents)));
  return contents;
}

void WriteWholeFile(Storage& storage, const std::filesystem::path& path,
                    std::string_view contents) {
  const std::unique_ptr<StagedFile> file = storage.Stage(path);
  file->Write(0, std::as_bytes(std::span(contents)));
  file->Commit();
}

void MakePrivate(const std::filesystem::path& path) {
  using std::filesystem::perms;
  std::error_code error;
  const bool folder = std::filesystem::is_directory(path, error);
  std::filesystem::permissions(
      path, folder ? perms::owner_all : perms::owner_read | perms::owner_write, error);
  if (error) Fail(ErrorKind::kIo, "cannot make {} private: {}.", path.string(), error.message());
  // File systems without modes, such as exFAT, report success and change nothing.
  const perms granted = std::filesystem::status(path, error).permissions();
  if ((granted & (perms::group_all | perms::others_all)) != perms::none || IgnoresOwners(path)) {
    Fail(ErrorKind::kIo,
         "cannot make {} private, since its file system lets other users read every file. Choose a "
         "--state-dir on another file system.",
         path.string());
  }
}

std::unique_ptr<StagedFile> StagePrivately(Storage& storage, const std::filesystem::path& path) {
  std::unique_ptr<StagedFile> file = storage.Stage(path);
  MakePrivate(std::filesystem::path(path) += kStagedSuffix);
  return file;
}

void RefuseRemote(const File& file) {
  if (!file.remote()) return;
  Fail(ErrorKind::kCheckpoint,
       "{} is only partly here, and this needs it whole. Run `sluice pull` without --on-demand or "
       "--experts.",
       file.path().string());
}

void RefuseLfsPointer(std::string_view contents, const std::filesystem::path& path) {
  if (!contents.starts_with("version https://git-lfs")) return;
  Fail(ErrorKind::kCheckpoint,
       "{} is a git-lfs pointer, not the file itself. Run `git lfs pull` in its folder.",
       path.string());
}

}  // namespace sluice
