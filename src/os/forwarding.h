// Base classes for a File or a Storage that wraps another, and changes only some of its methods.
#pragma once

#include <utility>

#include "os/storage.h"

namespace sluice {

class ForwardingFile : public File {
 public:
  explicit ForwardingFile(std::shared_ptr<const File> file) : file_(std::move(file)) {}

  const std::filesystem::path& path() const override { return file_->path(); }
  uint64_t size() const override { return file_->size(); }
  uint64_t device() const override { return file_->device(); }
  uint64_t stamp() const override { return file_->stamp(); }
  bool direct() const override { return file_->direct(); }
  bool remote() const override { return file_->remote(); }
  bool Holds(ByteRange range) const override { return file_->Holds(range); }
  std::optional<ByteRange> FindHole() const override { return file_->FindHole(); }
  void Read(uint64_t offset, std::span<std::byte> out) const override { file_->Read(offset, out); }
  void ReadPages(uint64_t offset, std::span<std::byte> out) const override {
    file_->ReadPages(offset, out);
  }

 private:
  std::shared_ptr<const File> file_;
};

class ForwardingStorage : public Storage {
 public:
  explicit ForwardingStorage(Storage& storage = SystemStorage()) : storage_(storage) {}

  std::unique_ptr<File> Open(const std::filesystem::path& path) override {
    return storage_.Open(path);
  }
  std::unique_ptr<StagedFile> Stage(const std::filesystem::path& path) override {
    return storage_.Stage(path);
  }
  void Remove(const std::filesystem::path& path) override { storage_.Remove(path); }
  Space SpaceAt(const std::filesystem::path& path) override { return storage_.SpaceAt(path); }

 private:
  Storage& storage_;
};

}  // namespace sluice
