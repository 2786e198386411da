#include "os/output_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#ifdef __linux__
#include <sys/xattr.h>
#endif

#include <algorithm>

#include "base/rounding.h"
#include "base/unique_key.h"
#include "os/paths.h"
#include "os/platform.h"
#include "os/posix_writing.h"

namespace sluice {
namespace {

std::filesystem::path UnusedNameIn(const std::filesystem::path& folder) {
  return folder / fmt::format(".sluice-{}{}", UniqueKey(), kStagedSuffix);
}

// Gives `fd` the POSIX access list of `path`, in place of one that it inherited from its folder.
bool CopyAccessList([[maybe_unused]] const std::filesystem::path& path, [[maybe_unused]] int fd) {
#ifdef __linux__
  constexpr const char* kName = "system.posix_acl_access";
  std::string list(size_t{1} << 16, '\0');  // No extended attribute is larger.
  const ssize_t bytes = getxattr(path.c_str(), kName, list.data(), list.size());
  if (bytes > 0) return fsetxattr(fd, kName, list.data(), static_cast<size_t>(bytes), 0) == 0;
  fremovexattr(fd, kName);
#endif
  return true;
}

// Gives `fd`, which is private so far, the owner and the permissions of `path`, if that exists.
void CopyAccess(const std::filesystem::path& path, int fd) {
  struct stat old {};
  if (stat(path.c_str(), &old) != 0) return;
  // Only root may give a file away. In another group, the group's bits would admit other people.
  const bool same_group = fchown(fd, old.st_uid, old.st_gid) == 0 ||
                          fchown(fd, static_cast<uid_t>(-1), old.st_gid) == 0;
  const bool same_readers = same_group && CopyAccessList(path, fd);
  // File systems without modes, such as exFAT, refuse this and give all files the same mode.
  fchmod(fd, old.st_mode & (same_readers ? 0777 : 0707));
}

}  // namespace

OutputFile::OutputFile(std::filesystem::path path, uint64_t bytes, Existing existing)
    : path_(std::move(path)),
      fd_(open(path_.c_str(),
               O_WRONLY | O_CREAT | O_CLOEXEC | (existing == Existing::kKeep ? O_NOFOLLOW : O_EXCL),
               0666)) {
  if (!fd_.is_open() || ftruncate(fd_.get(), static_cast<off_t>(bytes)) != 0) FailWith(errno);
}

void OutputFile::Write(uint64_t offset, std::string_view bytes) const {
  if (!fd_.WriteAll(bytes, offset)) FailWith(errno);
  platform::StartWriting(fd_.get(), {offset, bytes.size()});
}

void OutputFile::Sync() const {
  if (!platform::Sync(fd_.get())) FailWith(errno);
  platform::DropFromCache(fd_.get(), {});
}

void OutputFile::Punch(ByteRange range) const {
  if (!platform::PunchHole(fd_.get(), {range.offset, RoundUp(range.bytes, kPageBytes)}))
    FailWith(errno);
}

void OutputFile::FailWith(int code) const {
  Fail(ErrorKind::kIo, "cannot write {}: {}. Make room, or choose another folder.", path_.string(),
       ErrnoText(code));
}

ReplacementFile::ReplacementFile(const std::filesystem::path& path)
    : path_(WriteTarget(path)), temporary_(UnusedNameIn(path_.parent_path())) {
  RefuseReadOnly(path_);
  std::error_code ignored;
  const mode_t mode = std::filesystem::exists(path_, ignored) ? 0600 : 0666;
#ifdef O_TMPFILE
  // Contents without a name leave nothing behind if the process is killed.
  fd_ = Descriptor(open(path_.parent_path().c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, mode));
  if (fd_.is_open()) return;
#endif
  fd_ = Descriptor(open(temporary_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode));
  if (!fd_.is_open()) FailToWrite(path.native(), errno);
  named_ = true;
}

ReplacementFile::~ReplacementFile() {
  if (named_) unlink(temporary_.c_str());
}

void ReplacementFile::Write(uint64_t offset, std::string_view bytes) const {
  if (!fd_.WriteAll(bytes, offset)) FailToWrite(path_.native(), errno);
}

void ReplacementFile::Commit() {
  if (!platform::Sync(fd_.get())) FailToWrite(path_.native(), errno);
  const std::string self = fmt::format("/proc/self/fd/{}", fd_.get());
  if (!named_ &&
      linkat(AT_FDCWD, self.c_str(), AT_FDCWD, temporary_.c_str(), AT_SYMLINK_FOLLOW) != 0) {
    FailToWrite(path_.native(), errno);
  }
  named_ = true;
  CopyAccess(path_, fd_.get());
  posix::Rename(temporary_, path_);
  named_ = false;
}

ScratchFile::ScratchFile(const std::filesystem::path& folder)
    : name_("a temporary file in " + folder.string()) {
  const std::filesystem::path path = UnusedNameIn(folder);
  fd_ = Descriptor(open(path.c_str(), O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
  if (!fd_.is_open()) FailToWrite(name_, errno);
  unlink(path.c_str());
}

void ScratchFile::Write(uint64_t offset, std::string_view bytes) {
  if (!fd_.WriteAll(bytes, offset)) FailToWrite(name_, errno);
  size_ = std::max<uint64_t>(size_, offset + bytes.size());
}

std::string ScratchFile::Read(ByteRange range) const {
  std::string bytes(range.bytes, '\0');
  for (uint64_t at = range.offset, end = std::min(range.end(), size_); at < end;) {
    const ssize_t got =
        pread(fd_.get(), &bytes[at - range.offset], end - at, static_cast<off_t>(at));
    if (got < 0 && errno == EINTR) continue;
    if (got <= 0)
      Fail(ErrorKind::kIo, "cannot read {}: {}.", name_, ErrnoText(got < 0 ? errno : EIO));
    at += static_cast<uint64_t>(got);
  }
  return bytes;
}

std::filesystem::path WriteTarget(const std::filesystem::path& path) {
  constexpr int kMaxLinks = 40;  // Linux follows no more.
  std::filesystem::path target = Resolved(path);
  std::error_code ignored;
  for (int links = 0; std::filesystem::is_symlink(target, ignored); ++links) {
    if (links == kMaxLinks) FailToWrite(path.native(), ELOOP);
    target = Resolved(target.parent_path() / std::filesystem::read_symlink(target, ignored));
  }
  return target;
}

void RefuseReadOnly(const std::filesystem::path& path) {
  struct stat status {};
  if (stat(path.c_str(), &status) != 0) return;
  if ((status.st_mode & 0222) != 0 && access(path.c_str(), W_OK) == 0) return;
  Fail(ErrorKind::kIo, "{} is read-only, so it is left as it is. Name another file.",
       path.string());
}

void WriteNewFile(const std::filesystem::path& path, std::string_view contents) {
  const OutputFile file(path, contents.size());
  file.Write(0, contents);
  file.Sync();
}

uint64_t AllocatedBytes(const std::filesystem::path& path) {
  struct stat status {};
  return lstat(path.c_str(), &status) == 0 ? static_cast<uint64_t>(status.st_blocks) * 512 : 0;
}

}  // namespace sluice
