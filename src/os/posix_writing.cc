#include "os/posix_writing.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/error.h"
#include "os/output_file.h"

namespace sluice::posix {
namespace {

namespace fs = std::filesystem;

void CheckChange(const std::error_code& error, std::string_view verb, const fs::path& path) {
  if (error) Fail(ErrorKind::kIo, "cannot {} {}: {}.", verb, path.string(), error.message());
}

class PosixStagedFile final : public StagedFile {
 public:
  PosixStagedFile(fs::path path, fs::path staged)
      : path_(std::move(path)), staged_(std::move(staged)), file_(staged_, 0) {}
  ~PosixStagedFile() override {
    if (!committed_) unlink(staged_.c_str());
  }

  void Write(uint64_t offset, std::span<const std::byte> bytes) override {
    file_.Write(offset, bytes);
  }

  void Commit() override {
    file_.Sync();
    Rename(staged_, path_);
    committed_ = true;
  }

 private:
  fs::path path_;
  fs::path staged_;
  OutputFile file_;
  bool committed_ = false;
};

}  // namespace

void MakeFolders(const fs::path& folder) {
  std::error_code error;
  fs::create_directories(folder, error);
  CheckChange(error, "make the folder", folder);
}

std::unique_ptr<StagedFile> Stage(const fs::path& path) {
  MakeFolders(path.parent_path());
  const fs::path staged = fs::path(path) += kStagedSuffix;
  Remove(staged);
  return std::make_unique<PosixStagedFile>(path, staged);
}

void Rename(const fs::path& from, const fs::path& to) {
  std::error_code error;
  fs::rename(from, to, error);
  CheckChange(error, "write", to);
  // Some file systems cannot sync a folder, and then there is nothing more to do.
  const Descriptor folder(open(to.parent_path().c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (folder.is_open()) fsync(folder.get());
}

void Remove(const fs::path& path) {
  std::error_code error;
  fs::remove(path, error);
  CheckChange(error, "remove", path);
}

Space SpaceAt(const fs::path& path) {
  std::error_code error;
  fs::path at = fs::weakly_canonical(fs::absolute(path), error);
  CheckChange(error, "look at", path);
  struct stat status {};
  while (stat(at.c_str(), &status) != 0 && at.has_relative_path()) at = at.parent_path();
  const fs::space_info space = fs::space(at, error);
  CheckChange(error, "look at", path);
  for (struct stat above{}; at.has_relative_path(); at = at.parent_path()) {
    if (stat(at.parent_path().c_str(), &above) != 0 || above.st_dev != status.st_dev) break;
  }
  return {static_cast<uint64_t>(status.st_dev), at, space.available, space.capacity};
}

}  // namespace sluice::posix
